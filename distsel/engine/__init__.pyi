from ._fetch import fetch_columns
from ._fit_record import current_fit, record_fit
from ._job import Job, Placement
from ._launch import connect, local_cluster
from ._plan import MemoryPlanError, Region, require_memory
from ._progress import Progress, ProgressBar
from ._settings import local_threads
from ._shelf import Slot
from ._staging import scratch_file
from ._threads import single_threaded_blas

__all__ = [
    "Job",
    "MemoryPlanError",
    "Placement",
    "Progress",
    "ProgressBar",
    "Region",
    "Slot",
    "connect",
    "current_fit",
    "fetch_columns",
    "local_cluster",
    "local_threads",
    "record_fit",
    "require_memory",
    "scratch_file",
    "single_threaded_blas",
]
