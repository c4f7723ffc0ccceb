from ._atomic import exists_error, staged
from ._contents import Options
from ._covariates import read_covariates
from ._hstack import hstack
from ._labels import is_missing
from ._location import Location, hiding_credentials, without_credentials
from ._open import Dataset, open_dataset, open_matrix
from ._panels import count_missing
from ._write import check_store_path, write_matrix

__all__ = [
    "Dataset",
    "Location",
    "Options",
    "check_store_path",
    "count_missing",
    "exists_error",
    "hiding_credentials",
    "hstack",
    "is_missing",
    "open_dataset",
    "open_matrix",
    "read_covariates",
    "staged",
    "without_credentials",
    "write_matrix",
]
