"""The test for signal: the best column's score, against the best under shuffled outcomes.

Each score is divided by its variance, which follows from how noisy each sample is across columns.
So the test also holds where samples differ in variance for a reason that it is not told.

Rare cases and rare variants give large scores under any shuffle, which could mask any other column.
So a column whose own p-value passes a strict Bonferroni bound is signal too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from distsel.engine import Ranking
from distsel.selection._queries import NO_COLUMNS, Query, linear_query, quality_unit
from distsel.selection._ranks import normal_scores
from distsel.selection._scanner import Scanner
from distsel.selection._settings import SETTINGS
from distsel.selection.inference._candidates import Candidates
from distsel.selection.inference._null_model import NullModel
from distsel.selection.inference._p_values import score_variance
from distsel.selection.inference._replicated import replicated_query

SIGNIFICANT = 0.05

# Columns are made dense so many at a time, or fewer if they would have more than so many cells.
_TILE, _TILE_CELLS = 50, 2**21
# The shuffles share one pass, unless so many samples would make it too large a message.
_SHUFFLED_CELLS, _FEWEST_SHUFFLES = 2**24, 20
# Each clipping narrows the deviation, and so the next one's limit.
_CLIPPINGS = 3
# Scores are rounded, so a shuffle that comes this close to the data's own ties with it.
_TIE = 1e-4


@dataclass(frozen=True)
class Survey:
    """What the test's passes show.

    Attributes
    ----------
    shortlist : the most promising columns, in ascending order.
    n_varying : how many columns are not constant.
    sample : some random columns, which the scanner has at hand.
    noise : the variance of a typical column in each component of the null model's exchange.
    """

    p_value: float
    shortlist: np.ndarray
    n_varying: int
    sample: np.ndarray
    noise: np.ndarray
    n_passes: int = 1


def count_vectors(n_permutations: int, groups: np.ndarray | None) -> int:
    """The most vectors that `survey` sends for each output."""
    return 2 + SETTINGS.replicas + n_permutations * (1 if groups is None else 2)


def survey_bytes(n_rows: int, n_vectors: int, n_outputs: int) -> int:
    """What `survey` takes on the driver, besides the columns that it fetches."""
    n_vectors = min(n_vectors, count_vectors(_shuffles_in_a_pass(n_rows), None))
    return n_rows * (
        6 * n_outputs * n_vectors + 32 * max(_tile_width(n_rows), SETTINGS.replicated_shortlist)
    )


def survey(
    null: NullModel, scanner: Scanner, n_permutations: int, seed: int, count: int = 0
) -> Survey:
    """Test for signal, and shortlist `count` columns."""
    forced, n_columns = null.problem.forced, null.problem.n_columns
    residuals = _without_long_tails(null)
    # The test has a random stream of its own, so it is independent of halves drawn from the seed.
    (rng,) = np.random.default_rng(seed).spawn(1)
    shuffles = [each for each in null.exchange.shuffles() for _ in range(n_permutations)]
    in_a_pass = _shuffles_in_a_pass(null.problem.n_rows)
    # Each score's energies wait here until its pass is over, since they need `noise`.
    energies: list[np.ndarray] = []

    def score_query(values: np.ndarray, wanted: int = 0) -> Query:
        vectors = null.for_pass(values)
        energy = null.exchange.energy(values).sum(axis=0) / quality_unit(vectors)
        energies.append(energy.astype(np.float32))
        return linear_query(vectors, wanted, max(wanted, 1), forced)

    def shuffled_queries(start: int) -> list[Query]:
        batch = shuffles[start : start + in_a_pass]
        return [score_query(null.project(shuffle(residuals, rng))) for shuffle in batch]

    def take_variances(noise: np.ndarray) -> list[float]:
        variances = [energy @ noise for energy in energies]
        energies.clear()
        return variances

    # The first pass has the data's own scores and the first shuffles'. Its probe counts the columns
    # that vary, since only a constant one has a product of zero with a random vector.
    probe = null.for_pass(rng.standard_normal((1, residuals.shape[1])))
    queries: list[Query] = [linear_query(probe, 0, 1, forced)]
    if len(residuals):
        queries.append(score_query(residuals, max(count, SETTINGS.checked_columns)))
        queries += shuffled_queries(0)
        queries.append(replicated_query(null.for_pass(residuals), forced))
    sample = np.sort(rng.choice(n_columns, min(SETTINGS.alike_sample, n_columns), replace=False))
    (_, *rankings), probe_quality = scanner.rank(queries, also=sample)
    del queries
    noise = _noise(null, scanner, np.setdiff1d(sample, forced))
    n_varying = int(np.count_nonzero(probe_quality.values))
    if not rankings:
        return Survey(1.0, NO_COLUMNS, n_varying, sample, noise)
    observed, *shuffled, replicated = rankings
    variances = take_variances(noise)
    observed_score = _best_score(observed, residuals, null, scanner, noise)

    later_starts = range(in_a_pass, len(shuffles), in_a_pass)
    for start in later_starts:
        shuffled += scanner.rank(shuffled_queries(start))[0]
        variances += take_variances(noise)

    best = np.array([observed_score, *(each.scores.max(initial=0) for each in shuffled)])
    best = best / np.maximum(variances, 1e-300)
    # Each way of shuffling gives a p-value, and the largest counts.
    n_ways = len(null.exchange.shuffles())
    beaten = (best[1:] >= best[0] * (1 - _TIE)).reshape(n_ways, n_permutations)
    p_value = float(1 + beaten.sum(axis=1).max()) / (1 + n_permutations)

    z = null.z_scores(scanner.fetch(replicated.indices))
    if test := Candidates(null, z, noise).model([]).best():
        bonferroni = test.p_value * n_varying / SETTINGS.bonferroni_share
        p_value = min(p_value, max(bonferroni, 1 / (1 + n_permutations)))
    shortlist = np.union1d(observed.indices, replicated.indices)
    return Survey(p_value, shortlist, n_varying, sample, noise, n_passes=1 + len(later_starts))


def _shuffles_in_a_pass(n_rows: int) -> int:
    return max(_SHUFFLED_CELLS // n_rows, _FEWEST_SHUFFLES)


def _without_long_tails(null: NullModel) -> np.ndarray:
    """The residuals. Those of least squares go by rank, or a few samples would decide the test."""
    if null.problem.loss.is_likelihood or not len(null.residuals):
        return null.residuals
    # Ranks leave a long tail where most residuals tie.
    clipped = normal_scores(null.residuals)
    for _ in range(_CLIPPINGS):
        limit = SETTINGS.residual_z_limit * np.sqrt(np.mean(clipped**2))
        clipped = null.project(clipped.clip(-limit, limit))
    return clipped / np.linalg.norm(clipped)


def _best_score(
    ranking: Ranking, residuals: np.ndarray, null: NullModel, scanner: Scanner, noise: np.ndarray
) -> float:
    """The best observed score, less what a column owes to its own noise, which no shuffle shows."""
    best = ranking.take(ranking.best_positions(SETTINGS.checked_columns))
    columns = (x for z in _z_scores(null, scanner, best.indices) for x in null.adjust(z))
    excess = [score_variance(x, residuals, null.exchange, noise)[2] for x in columns]
    return float((best.scores / excess).max(initial=0))


def _z_scores(null: NullModel, scanner: Scanner, indices: np.ndarray) -> Iterator[np.ndarray]:
    """The z-scores of these columns, a few columns at a time."""
    columns = scanner.fetch(indices)
    step = _tile_width(columns.n_rows)
    for start in range(0, len(indices), step):
        yield null.z_scores(columns.only(indices[start : start + step]))


def _tile_width(n_rows: int) -> int:
    return min(_TILE, _TILE_CELLS // max(n_rows, 1) + 1)


def _noise(null: NullModel, scanner: Scanner, sample: np.ndarray) -> np.ndarray:
    """Estimate `Survey.noise` from a sample of the columns."""
    exchange, limit = null.exchange, SETTINGS.noise_z_limit
    freedom = np.maximum(exchange.freedom, 1)
    total, squares = np.zeros((2, len(freedom)))
    for z in _z_scores(null, scanner, sample):
        variances = exchange.energy(null.adjust(z.clip(-limit, limit))) / freedom
        total += variances.sum(axis=0)
        squares += (variances**2).sum(axis=0)
    if len(sample) < 2 or not total.any():
        return np.ones(len(freedom))

    # Components differ by chance too, most of all with rare variants. Shrink that part away.
    noise = total / len(sample)
    groups = exchange.variance_groups
    chance = (squares / len(sample) - noise**2) / (len(sample) - 1)
    deviations = groups.centre(noise)
    spread = np.maximum(groups.sums(deviations**2), 1e-300)
    return noise - deviations * np.minimum(groups.sums(chance) / spread, 1)[groups.codes]
