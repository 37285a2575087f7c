"""Start a Dask cluster on this machine, or join one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from napari_coseg.errors import CosegError, cause

if TYPE_CHECKING:
    from distributed import Client

MOST_WORKERS = 256


@contextmanager
def connected(workers: int | None, scheduler: str | None) -> Iterator["Client | None"]:
    """Yield a client of new local `workers`, or of a `scheduler`; or None, given neither."""
    if workers and scheduler:
        raise CosegError("Give --workers or --scheduler, not both.")
    if not workers and not scheduler:
        yield None
        return
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    if scheduler:
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise CosegError(f"Cannot reach the scheduler {scheduler}: {cause(error)}.") from error
        with client:
            yield client
        return
    assert workers
    threads = max(1, CPU_COUNT // workers)
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {"OMP_NUM_THREADS": threads}}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Ours is bounded; a share of a laptop's would pause the workers.
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
