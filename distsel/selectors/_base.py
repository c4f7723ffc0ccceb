"""What all selectors share: running searches on shared passes, and the columns that they keep."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distsel._base import Classes, ColumnSelectorMixin, Training, peek_at_checkpoint, run_rounds
from distsel._base._sklearn import StrOptions
from distsel.engine import Job
from distsel.selection._migration import from_format_1
from distsel.selection._panel_pass import weigh_panels
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._rare_variants import AlleleFloor
from distsel.selection._scanner import ScanNeeds, Scanner
from distsel.selection._search import Search, SearchState
from distsel.selection._settings import SETTINGS
from distsel.selection._stand_ins import find_neighbours


class BaseSelector(ColumnSelectorMixin):
    """Runs searches that share passes, and sets `selected_`."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "forced": ["array-like", str, Integral, None],
        "counts": ["boolean", StrOptions({"auto"})],
        "solver": [StrOptions({"auto", "swap", "descent"})],
        "random_state": ["random_state"],
        "checkpoint_dir": [str, PathLike, None],
        "verbose": ["verbose"],
    }

    forced: Any
    counts: bool | str
    solver: str
    random_state: Any
    verbose: bool | int
    selected_: np.ndarray

    def find_stand_ins(self, X: Any, count: int = 5) -> Any:
        """For each pick, the most correlated features that were not picked. Takes one pass.

        Parameters
        ----------
        X
            A matrix with the columns of the training data.
        count
            How many to list for each pick. Near-copies (r² > 0.9) come on top, up to 100.

        Returns
        -------
        pandas.DataFrame
            The columns are "feature", "stand_in" and "correlation", with the features' positions
            in "feature_index" and "stand_in_index".
        """
        import pandas as pd

        matrix, picks = self._find_columns(X, self.selected_)
        rows = [
            (pick, column, correlation)
            for pick, found in zip(picks, find_neighbours(matrix.source, picks, count), strict=True)
            for column, correlation in zip(*found, strict=True)
        ]
        table = pd.DataFrame(rows, columns=["feature_index", "stand_in_index", "correlation"])
        for place, name in enumerate(["feature", "stand_in"]):
            positions, names = table[f"{name}_index"].tolist(), matrix.feature_names
            table.insert(place, name, [f"x{j}" if names is None else names[j] for j in positions])
        return table

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self.selected_] = True
        return mask

    def _for_each_column(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """These values for these columns, and zero for all others."""
        scattered = np.zeros((*values.shape[:-1], self.n_features_in_), values.dtype)
        scattered[..., columns] = values
        return scattered

    def _forced_columns(self, training: Training) -> np.ndarray:
        if self.forced is None:
            return NO_COLUMNS
        forced = training.matrix.column_positions(self.forced)
        return forced[np.sort(np.unique(forced, return_index=True)[1])]

    def _descends(self, training: Training, n_picks: int, obstacle: str | None) -> bool:
        """Whether to search by descent. An `obstacle` names a setting that rules it out."""
        if self.solver == "descent" and obstacle:
            raise ValueError(f"solver='descent' cannot be combined with {obstacle}.")
        if self.solver != "auto":
            return self.solver == "descent"
        most = SETTINGS.most_swapped
        if has_many_classes(training):
            most = SETTINGS.most_swapped_for_many_classes
        is_large = min(n_picks, self.n_features_in_) > most
        return is_large and not obstacle and not self._resumes_swaps()

    def _resumes_swaps(self) -> bool:
        """Whether a checkpoint holds a search by swaps, which must end as it began."""
        state = peek_at_checkpoint(self)
        return state is not None and not any(s.get("path") for s in state.get("selections", []))

    def _run(
        self,
        scanner: Scanner,
        training: Training,
        searches: Sequence[Search],
        solve: Callable[[SearchState | None], Iterator[SearchState]],
        rows: Any = None,
    ) -> SearchState:
        """Run searches to their end. A checkpoint must have been made with the same `rows`."""
        weigh_panels(searches, scanner)
        splits = [rows, searches[0].sampled_rows]
        migrate = partial(from_format_1, searches)
        return run_rounds(self, scanner.job, training, solve, SearchState, splits, migrate)

    def _scanner(
        self,
        job: Job,
        training: Training,
        search: Search,
        scalings: Sequence[np.ndarray | None],
        n_searches: int = 1,
        n_queries: int = 1,
    ) -> Scanner:
        """A scanner for so many searches like this one."""
        n_outputs, n_rows = search.problem.loss.n_outputs, len(training.rows)
        size = min(search.largest_round(), self.n_features_in_)
        driver_bytes = search.reserve(job, training.source, n_searches)
        n_queries = max(n_searches, n_queries)
        # Each search holds its rows and weights, its outcome and residuals, and a deep ranking.
        driver_bytes += n_searches * (n_rows * (40 + 24 * n_outputs) + 200 * size)
        driver_bytes += n_queries * n_rows * 4 * (n_outputs + 1)
        needs = ScanNeeds(
            n_searches, n_queries * n_outputs, search.most_picks(), driver_bytes, n_outputs
        )
        return Scanner(job, training.source, scalings, needs, AlleleFloor.of(training.matrix))


def has_many_classes(training: Training) -> bool:
    return isinstance(training.outcome, Classes) and len(training.outcome.classes) > 2
