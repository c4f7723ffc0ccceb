"""Which samples could trade outcomes if no column had signal, and what follows for a variance.

A column's score is Σ rᵢ xᵢ, for residuals r. It is a sum over independent *components*. A sample
is one component. A group of samples has two: its mean, and the deviations from that. A component's
*energy* is its part of a sum of squares. The score's variance is the sum, over components, of r's
energy times the variance of x.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from distsel.selection._settings import SETTINGS
from distsel.selection.inference._partition import Partition


class Exchange:
    """Samples trade places within their strata.

    Attributes
    ----------
    freedom : each component's degrees of freedom.
    variance_groups : sets of components, within which a column is taken to have one variance.
    """

    def __init__(self, strata: Partition) -> None:
        self.strata = self.variance_groups = strata
        self.freedom = np.ones(len(strata.codes))

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """Give the residuals' components equal weight. This map is symmetric."""
        return values

    def energy(self, values: np.ndarray) -> np.ndarray:
        return values**2

    def shuffle(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return values[:, self.strata.permutation(rng)]

    def shuffles(self) -> list[Callable[[np.ndarray, np.random.Generator], np.ndarray]]:
        """The ways to draw residuals with no signal. Signal must stand out against each."""
        return [self.shuffle]

    def excess_variance(self, r: np.ndarray, x: np.ndarray, variance: float) -> float:
        """How many times `variance` a score has, if this column is noisier where r is large.

        That is Welch's correction. It applies only to noise in both directions: a rare variant or
        a skewed column with a real effect is more variable in the cases too, but on one side.
        """
        terms = r * x
        shares = r**2 / (r @ r)
        errors = x - r * terms.sum() / (r @ r)
        ratio = (r**2 @ errors**2) / max(variance * (errors @ errors) / (x @ x), 1e-300)
        by_chance = np.sqrt(2 * ((shares - 1 / len(r)) ** 2).sum())
        against = 2 * (terms[terms * terms.sum() < 0] ** 2).sum() / variance
        is_noisier = ratio > 1 + SETTINGS.noisier_errors * by_chance
        is_symmetric = abs(np.mean(x**2 * x)) < SETTINGS.symmetric_skew * np.mean(x**2) ** 1.5
        is_two_sided = is_symmetric or against > SETTINGS.contrary_share
        return float(ratio) if is_noisier and is_two_sided else 1.0

    def most_significant(self, r: np.ndarray, x: np.ndarray) -> float:
        """The largest χ² statistic that the independent samples or groups can bear out."""
        return np.inf


class GroupExchange(Exchange):
    """Groups trade their means within their strata, and each shuffles its own deviations.

    That is wrong where a group's samples drift, or come in replicates. Flipping the sign of all
    its deviations at once is right there, but wrong for rare cases. So both are done.
    """

    def __init__(self, strata: Partition, groups: Partition, residuals: np.ndarray) -> None:
        self.strata, self._groups = strata, groups
        sizes = groups.sizes
        self.variance_groups = Partition(np.concatenate([strata.codes, strata.codes + len(strata)]))
        self.freedom = np.concatenate([np.ones(len(sizes)), sizes - 1])
        # The more alike a group's residuals are, the less its mean says beyond one sample.
        within = (groups.centre(residuals) ** 2).sum() / (sizes - 1).sum()
        intraclass = max(1 - within * sizes.sum() / max((residuals**2).sum(), 1e-300), 0)
        self._shrinkage = 1 - 1 / np.sqrt(1 + (sizes - 1) * intraclass)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        return values - (self._shrinkage * self._groups.means(values))[..., self._groups.codes]

    def energy(self, values: np.ndarray) -> np.ndarray:
        groups = self._groups
        between = groups.sums(values) ** 2 / groups.sizes
        return np.concatenate([between, np.maximum(groups.sums(values**2) - between, 0)], axis=-1)

    def shuffle(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        groups = self._groups
        return self._traded(values, rng) + groups.centre(values)[:, groups.permutation(rng)]

    def flip(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        signs = rng.choice([-1, 1], len(self._groups))[self._groups.codes]
        return self._traded(values, rng) + signs * self._groups.centre(values)

    def shuffles(self) -> list[Callable[[np.ndarray, np.random.Generator], np.ndarray]]:
        return [self.shuffle, self.flip]

    def excess_variance(self, r: np.ndarray, x: np.ndarray, variance: float) -> float:
        """Groups need no correction, since `flip` and `most_significant` allow for such noise."""
        return 1.0

    def most_significant(self, r: np.ndarray, x: np.ndarray) -> float:
        """The statistic of a t-test on the groups' own scores, which asks nothing within groups."""
        scores, shares = self._groups.sums(np.array([r * x, x**2 / (x @ x)]))
        # Under a real effect, each group scores by its share of the column's sum of squares.
        errors = scores - shares * scores.sum()
        count = len(scores)
        variance = max((errors**2 / np.maximum(1 - shares, 1e-9)).sum(), 1e-100)
        return float(
            max(count - 1.5, 0) * np.log1p(scores.sum() ** 2 / variance / max(count - 1, 1))
        )

    def _traded(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        groups, roots = self._groups, np.sqrt(self._groups.sizes)
        return (super().shuffle(groups.means(values) * roots, rng) / roots)[:, groups.codes]


def stratify(given: np.ndarray, covariates: np.ndarray, scores: np.ndarray) -> Partition:
    """Strata of samples that are alike in their covariates, within the `given` strata.

    Covariates with few values, such as batches, are matched exactly. Any others are matched
    through the `scores` of the model on all of them.
    """
    # Rounded, since means of equal values differ in their last digits.
    covariates, scores = covariates.round(9), scores.round(6)
    most_levels = len(given) // SETTINGS.smallest_batch
    discrete = [values for values in covariates if len(np.unique(values)) <= most_levels]
    batches = Partition(np.column_stack([given, *discrete]))
    is_small = batches.sizes[batches.codes] < SETTINGS.smallest_batch
    batches = Partition(np.column_stack([given, np.where(is_small, -1, batches.codes)]))

    bins = np.zeros(len(given))
    for batch in np.flatnonzero(batches.sizes >= 2 * SETTINGS.smallest_score_bin):
        members = batches.codes == batch
        count = min(batches.sizes[batch] // SETTINGS.smallest_score_bin, SETTINGS.most_score_bins)
        edges = np.quantile(scores[members], np.arange(1, count) / count)
        bins[members] = edges.searchsorted(scores[members])
    return Partition(np.column_stack([batches.codes, bins]))
