"""Tables as CSV, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence


def encode_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return UTF-8 CSV. Text that a spreadsheet would compute gets an apostrophe in front."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(header)
    for row in rows:
        writer.writerow(
            f"'{x}" if isinstance(x, str) and x.startswith(tuple("=+-@\t\r")) else x for x in row
        )
    return table.getvalue().encode(errors="surrogateescape")


def encode_columns(columns: Mapping[str, Sequence[object]]) -> bytes:
    """Return `encode_table` of columns, by their names."""
    return encode_table(list(columns), zip(*columns.values(), strict=True))
