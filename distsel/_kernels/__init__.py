"""Inner products of standardised columns, kernel functions, and the kernel SVM."""

from distsel._kernels._passes import (
    column_products,
    column_statistics,
    place_for_products,
    project,
    project_block,
    require_squares,
    sum_over_blocks,
)
from distsel._kernels._svm import FreeBlock, fit_svm, free_positions, minimize_quadratic
from distsel._kernels._tiles import (
    PRODUCT_DEPTH,
    TILE_CELLS,
    Scaling,
    Tile,
    add_to,
    pieces,
    read_tiles,
    standardize,
    tiles,
)

__all__ = [
    "PRODUCT_DEPTH",
    "TILE_CELLS",
    "FreeBlock",
    "Scaling",
    "Tile",
    "add_to",
    "column_products",
    "column_statistics",
    "fit_svm",
    "free_positions",
    "minimize_quadratic",
    "pieces",
    "place_for_products",
    "project",
    "project_block",
    "read_tiles",
    "require_squares",
    "standardize",
    "sum_over_blocks",
    "tiles",
]
