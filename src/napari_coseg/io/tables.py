"""Tables as CSV, in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from napari_coseg.files import write_atomically


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would compute gets an apostrophe in front."""
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(header)
    for row in rows:
        writer.writerow(
            f"'{x}" if isinstance(x, str) and x.startswith(tuple("=+-@\t\r")) else x for x in row
        )
    write_atomically(path, table.getvalue().encode(errors="surrogateescape"))
