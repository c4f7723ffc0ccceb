"""Open users' data, and write our zarr stores."""

from distsel.io._atomic import staged
from distsel.io._open import open_matrix
from distsel.io._write import write_matrix

__all__ = ["open_matrix", "staged", "write_matrix"]
