from ._cache import Slot
from ._columns import Occupied, column_results_bytes, place_columns
from ._fetch import fetch_block, fetch_columns, hold_columns, hold_if_small, map_columns
from ._fit_record import current_fit, record_fit
from ._job import Job, Placement, read_as_given
from ._launch import connect, local_cluster
from ._parallel import in_order
from ._pieces import count_missing, missing_in, pieces, smallest_dtype
from ._plan import MemoryPlanError, Region, require_memory
from ._progress import Progress, ProgressBar
from ._ranking import Ranking
from ._rechunk import scratch_file
from ._rows import gather_columns, place_rows
from ._settings import local_threads
from ._spool import RowBatch, Spool, spool_array, spool_compressed_rows
from ._threads import single_threaded_blas

__all__ = [
    "Job",
    "MemoryPlanError",
    "Occupied",
    "Placement",
    "Progress",
    "ProgressBar",
    "Ranking",
    "Region",
    "RowBatch",
    "Slot",
    "Spool",
    "column_results_bytes",
    "connect",
    "count_missing",
    "current_fit",
    "fetch_block",
    "fetch_columns",
    "gather_columns",
    "hold_columns",
    "hold_if_small",
    "in_order",
    "local_cluster",
    "local_threads",
    "map_columns",
    "missing_in",
    "pieces",
    "place_columns",
    "place_rows",
    "read_as_given",
    "record_fit",
    "require_memory",
    "scratch_file",
    "single_threaded_blas",
    "smallest_dtype",
    "spool_array",
    "spool_compressed_rows",
]
