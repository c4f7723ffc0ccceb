"""Passes that sum products of standardised columns, and the kernel SVM."""

from distsel._kernels._passes import (
    add_to,
    column_products,
    column_statistics,
    project,
    sum_over_blocks,
)
from distsel._kernels._svm import FreeBlock, fit_svm, free_positions, minimize_quadratic

__all__ = [
    "FreeBlock",
    "add_to",
    "column_products",
    "column_statistics",
    "fit_svm",
    "free_positions",
    "minimize_quadratic",
    "project",
    "sum_over_blocks",
]
