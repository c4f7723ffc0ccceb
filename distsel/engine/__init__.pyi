from ._blas import single_threaded_blas
from ._cache import Slot
from ._columns import Occupied, column_results_bytes, place_columns
from ._fetch import fetch_block, fetch_columns, hold_columns, hold_if_small, map_columns
from ._fit_record import current_fit, record_fit
from ._gram import PRODUCT_DEPTH, place_for_products, require_squares
from ._job import Job, read_as_given
from ._launch import connect, local_cluster
from ._parallel import in_order
from ._pieces import count_missing, missing_in, pieces, smallest_dtype
from ._placement import Placement
from ._plan import MemoryPlanError, Region
from ._progress import Progress, ProgressBar
from ._ranking import Ranking
from ._rows import gather_columns, place_rows
from ._scratch import scratch_file
from ._settings import local_threads
from ._spool import RowBatch, Spool, spool_array, spool_compressed_rows

__all__ = [
    "PRODUCT_DEPTH",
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
    "place_for_products",
    "place_rows",
    "read_as_given",
    "record_fit",
    "require_squares",
    "scratch_file",
    "single_threaded_blas",
    "smallest_dtype",
    "spool_array",
    "spool_compressed_rows",
]
