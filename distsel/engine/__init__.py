"""Plan, place, scan and gather: the only package that knows Dask's schedulers.

A method opens a `Job`, splits its source into regions, places them, and scans them once a round::

    with Job("select") as job:
        placement = job.place(source, job.split(source))
        results = placement.scan("rank features", function, state)

`function(slots, state)` runs once per worker thread, over that thread's blocks, on local threads
or on the current `distributed.Client`. Its answer must not depend on which blocks it is given
together, and it must be safe to run twice.
"""

from distsel.engine._fetch import fetch_columns
from distsel.engine._job import Job, Placement
from distsel.engine._launch import connect, local_cluster
from distsel.engine._plan import MemoryPlanError, Region
from distsel.engine._progress import Progress, ProgressBar
from distsel.engine._settings import local_threads
from distsel.engine._shelf import Slot
from distsel.engine._staging import scratch_file
from distsel.engine._threads import single_threaded_blas

__all__ = [
    "Job",
    "MemoryPlanError",
    "Placement",
    "Progress",
    "ProgressBar",
    "Region",
    "Slot",
    "connect",
    "fetch_columns",
    "local_cluster",
    "local_threads",
    "scratch_file",
    "single_threaded_blas",
]
