"""Who is who: the only place where samples, or features, of two sources are matched."""

from distsel.identity._features import FeatureMatch, align_features
from distsel.identity._join import hstack, join_features, join_samples
from distsel.identity._samples import (
    Samples,
    align_labels,
    align_samples,
    check_sample_order,
    pedigree_ids,
)

__all__ = [
    "FeatureMatch",
    "Samples",
    "align_features",
    "align_labels",
    "align_samples",
    "check_sample_order",
    "hstack",
    "join_features",
    "join_samples",
    "pedigree_ids",
]
