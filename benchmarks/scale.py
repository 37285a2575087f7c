"""Time and peak memory of the command line, for 90 and 900 photos, and with workers.

Usage: python benchmarks/scale.py FOLDER [OPTION...]

The photos are variations of FOLDER's. Any options go to `coseg run`.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import inputs
import psutil
from common import print_table


def run(images, *options):
    """Return the seconds, and the most gigabytes that all its processes held at once."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "napari_coseg", "run", images, "-o", f"{scratch}/out"]
        environment = os.environ | {"COSEG_CACHE": f"{scratch}/cache", "COSEG_CACHE_MB": ""}
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([*command, *options], env=environment, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.2)
        assert process.returncode == 0
        return time.perf_counter() - start, peak / 1e9


if __name__ == "__main__":
    folder, options, rows = Path(sys.argv[1]), sys.argv[2:], {}
    with tempfile.TemporaryDirectory() as made:
        for count in (90, 900):
            images = inputs.photos(folder, count, Path(made, str(count)))
            rows[f"{count} photos"] = run(images, *options)
        rows["900 photos, 2 workers"] = run(images, "--workers=2", *options)
    columns = enumerate(("Seconds", "Peak GB"))
    print_table({name: {row: both[i] for row, both in rows.items()} for i, name in columns}, 2)
