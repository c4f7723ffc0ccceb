"""How often a variant's rarer allele occurs, and how often it must."""

from __future__ import annotations

import numpy as np

from distsel.data._blocks import ColumnStatistics

# With fewer copies, one or two carriers can make a variant seem significant.
_USUAL_COUNT, _USUAL_SHARE = 20, 0.01


def usual_allele_count(n_samples: float) -> float:
    """The minor allele count that a variant needs by default."""
    return min(_USUAL_COUNT, round(_USUAL_SHARE * n_samples, 6))


def minor_allele_counts(statistics: ColumnStatistics, mass: float) -> np.ndarray:
    """The weighted copies of each column's rarer allele. All rows together weigh `mass`."""
    copies = np.minimum(statistics.mean, abs(2 - statistics.mean)) * statistics.present
    # No diploid column is below this bound. A polyploid one may vary much around a mean of two.
    return np.nan_to_num(np.maximum(copies, mass * statistics.std**2 / 2))
