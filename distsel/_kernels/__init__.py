"""Passes that sum products of standardised columns, and the kernel SVM."""

from distsel._kernels._passes import (
    PRODUCT_DEPTH,
    add_to,
    column_products,
    column_statistics,
    place_for_products,
    project,
    project_block,
    require_squares,
    sum_over_blocks,
)
from distsel._kernels._svm import FreeBlock, fit_svm, free_positions, minimize_quadratic

__all__ = [
    "PRODUCT_DEPTH",
    "FreeBlock",
    "add_to",
    "column_products",
    "column_statistics",
    "fit_svm",
    "free_positions",
    "minimize_quadratic",
    "place_for_products",
    "project",
    "project_block",
    "require_squares",
    "sum_over_blocks",
]
