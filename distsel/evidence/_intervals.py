"""95% intervals for a measure of prediction, and for the difference between two.

The sampling error comes from a jackknife over independent units: groups, or else samples. For a
cohort that is all. In cross-validation each sample also trains the models that predict the others,
and the model that is delivered is not one of those that were tested. Both widen the interval.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from distsel.evidence._measures import Measure

# With more units than this, the jackknife leaves out sets of them.
_MOST_REPLICATES = 100


@dataclass(frozen=True)
class Estimate:
    """A value, and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Jackknife:
    """Gives intervals, from each prediction's weight, its row and its independent unit.

    Attributes
    ----------
    inflation : how many times the jackknife's standard error the true one is taken to be.
    """

    weights: np.ndarray
    rows: np.ndarray
    units: np.ndarray
    inflation: float = 1.0

    def estimate(self, measure: Measure, headroom: float = 0.0) -> Estimate:
        """`headroom` is how much better than the tested models the delivered one may be."""
        value = measure.compute(self.weights)
        replicates = self._replicates(measure)
        critical = self._critical_value(len(replicates))
        if measure.trials is None:
            low, high = _r2_interval(value, replicates, critical)
        else:
            # Where nearly all predictions are right the jackknife sees no error, and the count of
            # the units takes over.
            fewest, most = measure.trials(self.units), measure.trials(self.rows)
            trials = (value * (1 - value) + 1 / fewest) / (_variance(replicates) + 1 / fewest**2)
            low, high = _wilson(value, min(trials, most), critical)
        return Estimate(value, float(low), float(min(high + headroom, 1)))

    def difference(self, measure: Measure, other: Measure, headroom: float) -> Estimate:
        value = measure.compute(self.weights) - other.compute(self.weights)
        replicates = self._replicates(measure) - self._replicates(other)
        # One unit that went the other way would count for this much.
        least = 0 if measure.trials is None else 1 / measure.trials(self.units) ** 2
        margin = float(
            self._critical_value(len(replicates)) * np.sqrt(_variance(replicates) + least)
        )
        return Estimate(value, value - margin, value + margin + headroom)

    def _replicates(self, measure: Measure) -> np.ndarray:
        """The measure without each set of units."""
        sets = np.unique(self.units, return_inverse=True)[1]
        sets = (np.random.default_rng(0).permutation(sets.max() + 1) % _MOST_REPLICATES)[sets]
        with np.errstate(invalid="ignore", divide="ignore"):
            weights = (self.weights * (sets != i) for i in range(sets.max() + 1))
            return np.array([measure.compute(each) if each.any() else np.nan for each in weights])

    def _critical_value(self, n_replicates: int) -> float:
        """How many standard errors the interval reaches to each side."""
        return self.inflation * float(stdtrit(max(n_replicates - 1, 1), 0.975))


def _variance(replicates: np.ndarray) -> float:
    """The jackknife's variance. If a single unit decides the measure, it is 1: nothing is known."""
    if len(replicates) < 2 or not np.isfinite(replicates).all():
        return 1.0
    return float((len(replicates) - 1) * replicates.var())


def _r2_interval(r2: float, replicates: np.ndarray, critical: float) -> tuple[float, float]:
    # The unexplained share is a ratio of variances, whose errors are relative.
    logs = np.log(np.maximum(1 - replicates, 1e-300))
    error = np.sqrt(_variance(logs))
    # A sample with a long tail has probably missed its far end, so that side reaches further.
    shift = _skewness(-logs) * (2 * critical**2 + 1) / 6
    down = error * (critical + max(shift, 0))
    up = error * (critical - min(shift, 0))
    # One outlier can make the error so large that its exponential would be absurd.
    growth = np.exp(down) if down < 1 else np.e * down
    return 1 - (1 - r2) * growth, 1 - (1 - r2) * np.exp(-up)


def _skewness(influences: np.ndarray) -> float:
    """The skewness of a sum of these."""
    deviations = np.nan_to_num(influences - influences.mean())
    return float((deviations**3).sum() / max((deviations**2).sum() ** 1.5, 1e-300))


def _wilson(share: float, trials: float, z: float) -> tuple[float, float]:
    """Wilson's score interval for a binomial share."""
    centre = share + z**2 / (2 * trials)
    divisor = 1 + z**2 / trials
    margin = z * np.sqrt(max(share * (1 - share), 0) / trials + (z / (2 * trials)) ** 2)
    return np.clip((centre - margin) / divisor, 0, share), max((centre + margin) / divisor, share)
