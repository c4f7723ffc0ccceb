"""Sequencing counts: when a fit normalises them, and how new samples are treated alike."""

from distsel._base.counts._choice import CountsWarning, prepare_counts
from distsel._base.counts._cohort import CountsCohort
from distsel._base.counts._depths import find_depths
from distsel._base.counts._normalization import Normalization, NormalizedMatrix, normalize

__all__ = [
    "CountsCohort",
    "CountsWarning",
    "Normalization",
    "NormalizedMatrix",
    "find_depths",
    "normalize",
    "prepare_counts",
]
