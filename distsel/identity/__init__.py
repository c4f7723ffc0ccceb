"""The only place where samples, or features, of two sources are matched."""

from distsel.identity._features import FeatureMatch, align_features, plain_chromosome
from distsel.identity._join import hstack, join_files
from distsel.identity._samples import (
    NoCommonSamplesError,
    Samples,
    align_labels,
    align_samples,
    check_sample_order,
    pedigree_ids,
)

__all__ = [
    "FeatureMatch",
    "NoCommonSamplesError",
    "Samples",
    "align_features",
    "align_labels",
    "align_samples",
    "check_sample_order",
    "hstack",
    "join_files",
    "pedigree_ids",
    "plain_chromosome",
]
