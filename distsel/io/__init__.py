"""Open users' data, and write our zarr stores."""

from distsel.io._atomic import exists_error, staged
from distsel.io._contents import Options
from distsel.io._covariates import read_covariates
from distsel.io._hstack import hstack
from distsel.io._labels import is_missing
from distsel.io._location import Location, hiding_credentials, without_credentials
from distsel.io._open import Dataset, open_dataset, open_matrix
from distsel.io._panels import count_missing
from distsel.io._write import check_store_path, write_matrix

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
