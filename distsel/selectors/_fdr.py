"""`FDRSelector`."""

from __future__ import annotations

import warnings
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from distsel._base import Training, draw_seed, recorded, run_rounds
from distsel._base._sklearn import Interval
from distsel._base.counts import find_depths
from distsel.data import fetched_bytes
from distsel.engine import Job, single_threaded_blas
from distsel.selection._rare_variants import AlleleFloor
from distsel.selection._scanner import ScanNeeds, Scanner
from distsel.selection._settings import SETTINGS
from distsel.selection.inference._discoveries import DiscoverySearch, DiscoveryState
from distsel.selection.inference._null_model import NullModel
from distsel.selection.inference._signal import count_vectors, survey_bytes
from distsel.selectors._any_model import AnyModelSelector


class FDRSelector(AnyModelSelector):
    """Keep the features that have an effect, at a stated false discovery rate.

    Each discovery adds to the forced features and to the other picks. It comes with a credible
    set of correlated features: one of them matters, and the data cannot say which. A discovery is
    false if none does. Nothing is kept unless the test for signal gives p ≤ 0.05.

    Parameters
    ----------
    fdr : float, default=0.1
        The share of the discoveries that may be false, on average.
    model : {"auto", "svm", "logistic", "linear", "cox"}, default="auto"
        "auto" is "cox" for survival, "linear" for decimals, and "logistic" for anything else, whole
        numbers included. An SVM has no likelihood, so "svm" is the same as "logistic".
    max_features : int, default=200
        The search stops here, with a warning. With 0, only the test for signal is made.
    n_permutations : int, default=99
        How many shuffles `p_value_` rests on. They share passes.
    solver : {"auto", "swap", "descent"}, default="auto"
        Accepted as by every selector. Each pick needs its test, so the search is always its own.
    forced, counts, random_state, checkpoint_dir, verbose :
        As in `ForwardSVMSelector`.

    Attributes
    ----------
    selected_ : ndarray
        The forced features, and then the discoveries, most significant first. It may be empty.
    p_values_ : ndarray
        For each of `selected_`, that of adding it to the others. NaN for a forced feature.
    q_values_ : ndarray
        For each, the false discovery rate of the shortest list that has it. NaN likewise.
    credible_sets_ : list of ndarray
        For each, the positions of its set's features. It comes first, and then the likeliest.
    weights_ : ndarray
        For each, the log odds, change or log hazard per standard deviation. Of many classes, it is
        the largest in any. Selection inflates these.
    p_value_ : float
        That of the test for signal, as in `StabilitySelector`.
    n_passes_ : int

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2000))
    >>> X[:, 8] = X[:, 7]
    >>> found = FDRSelector(0.05).fit(X, 2 * X[:, 7] - X[:, 900] + rng.normal(size=300))
    >>> found.selected_, found.credible_sets_
    (array([  7, 900]), [array([7, 8]), array([900])])
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        "selected_",
        "p_values_",
        "q_values_",
        "credible_sets_",
        "weights_",
        "p_value_",
    )
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **AnyModelSelector._parameter_constraints,
        "fdr": [Interval(Real, 0, 1, closed="neither")],
        "max_features": [Interval(Integral, 0, None, closed="left")],
        # With fewer, no p-value is as small as 0.05.
        "n_permutations": [Interval(Integral, 19, None, closed="left")],
    }

    def __init__(
        self,
        fdr: float = 0.1,
        *,
        model: str = "auto",
        max_features: int = 200,
        n_permutations: int = 99,
        forced: Any = None,
        counts: bool | str = "auto",
        solver: str = "auto",
        random_state: Any = 0,
        checkpoint_dir: Any = None,
        verbose: bool | int = False,
    ) -> None:
        self.fdr = fdr
        self.model = model
        self.max_features = max_features
        self.n_permutations = n_permutations
        self.forced = forced
        self.counts = counts
        self.solver = solver
        self.random_state = random_state
        self.checkpoint_dir = checkpoint_dir
        self.verbose = verbose

    @recorded("discover")
    def fit(self, X: Any, y: Any = None, groups: Any = None, strata: Any = None) -> Self:
        """Test for signal, and find the features that carry it.

        Parameters
        ----------
        X, y : as in `StabilitySelector.fit`
        groups : array-like of shape (n_samples,), optional
            Samples with the same value, such as one patient's, are not independent.
        strata : array-like of shape (n_samples,), optional
            For survival, as in `ForwardSurvivalSelector.fit`.
        """
        if self.model == "poisson" and self.max_features:
            raise ValueError(
                "The poisson model has no false discovery rate, since real counts vary more than"
                " its p-values would assume. Use the linear model, on log(1 + count)."
            )
        training, codes = self._start_any(X, y, None, groups, strata)
        problem = self._problem_to_test(training)
        seed = draw_seed(self.random_state)
        n_outputs = problem.loss.n_outputs
        most = min(self.max_features, self.n_features_in_)
        n_vectors = n_outputs * max(
            count_vectors(self.n_permutations, codes), count_vectors(most, None)
        )
        depths = find_depths(training.matrix)
        with Job("discover", verbose=bool(self.verbose)) as job, single_threaded_blas():
            width = min(SETTINGS.alike_sample, self.n_features_in_)
            n_bytes = _driver_bytes(training, n_vectors, width)
            if most == 0:
                n_bytes = survey_bytes(len(training.rows), n_vectors // n_outputs, n_outputs)
                n_bytes += fetched_bytes(training.source, width)
            needs = ScanNeeds(1, n_vectors, most, n_bytes, n_outputs)
            scanner = Scanner(job, training.source, [None], needs, AlleleFloor.of(training.matrix))
            null = NullModel(problem, codes, scanner.fetch(problem.forced), depths)
            reserve = partial(_reserve, job, training, n_vectors)
            search = DiscoverySearch(
                null, scanner, self.fdr, most, self.n_permutations, seed, reserve
            )
            state = run_rounds(self, job, training, search.run, DiscoveryState, codes)
        self._keep(state, problem.forced)
        return self

    def _keep(self, state: DiscoveryState, forced: np.ndarray) -> None:
        kept = np.flatnonzero(state.q_values <= self.fdr)
        self.selected_ = np.concatenate([forced, state.picks[kept]])
        self.credible_sets_ = [*forced[:, None], *(state.sets[i] for i in kept)]
        self.p_values_, self.q_values_ = (
            np.append(np.full(len(forced), np.nan), values[kept])
            for values in (state.p_values, state.q_values)
        )
        self.weights_ = state.weights[np.append(np.arange(len(forced)), len(forced) + kept)]
        self.p_value_, self.n_passes_ = state.p_value, state.n_passes
        if 0 < self.max_features == len(state.picks) < self.n_features_in_ - len(forced):
            message = f"The search stopped at max_features={self.max_features}. There may be more."
            warnings.warn(message, UserWarning, stacklevel=4)


def _driver_bytes(training: Training, n_vectors: int, width: int) -> int:
    """A pool is held as it was read, as z-scores and adjusted, beside its Gram matrix."""
    return len(training.rows) * (32 * width + 10 * n_vectors) + 8 * width**2


def _reserve(job: Job, training: Training, n_vectors: int, width: int) -> None:
    what = f"Testing {width:,} candidates on {len(training.rows):,} rows"
    job.require_driver_memory(_driver_bytes(training, n_vectors, width), what, "lower max_features")
