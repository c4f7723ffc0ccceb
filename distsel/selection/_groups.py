"""The default strategy where columns enter and leave in groups."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final

import numpy as np

from distsel.data import FeatureMatrix, Standardized
from distsel.engine import Ranking
from distsel.selection._pool import Pool
from distsel.selection._problem import Problem
from distsel.selection._queries import NO_COLUMNS
from distsel.selection._search import Fetch, Goal, Selection
from distsel.selection._settings import SETTINGS
from distsel.selection._solver import Fit
from distsel.selection._swap import SwapSearch

_SIDES: Final = ("left", "right")


@dataclass(frozen=True)
class Groups:
    """Groups, each named by its first column. A column in no group is its own.

    Attributes
    ----------
    columns, leaders : the columns that are in a group, in ascending order, and their groups.
    """

    columns: np.ndarray
    leaders: np.ndarray

    @classmethod
    def read(cls, groups: Any, matrix: FeatureMatrix, forced: np.ndarray) -> Groups:
        """From a mapping of names to columns, or from one label per column."""
        if isinstance(groups, Mapping):
            columns, codes = _listed_members(groups, matrix)
        else:
            import pandas as pd

            if np.shape(np.asarray(groups, dtype=object)) != matrix.shape[1:]:
                raise ValueError(
                    "feature_groups must map names to columns, or have one label for each of the"
                    f" {matrix.shape[1]:,} columns."
                )
            codes, _ = pd.factorize(np.asarray(groups, dtype=object))
            columns = np.flatnonzero(codes >= 0)
            codes = codes[columns]
        free = ~np.isin(columns, forced)
        _, first, inverse = np.unique(codes[free], return_index=True, return_inverse=True)
        return cls(columns[free], columns[free][first[inverse]])

    def leaders_of(self, columns: np.ndarray) -> np.ndarray:
        start, stop = (self.columns.searchsorted(columns, side) for side in _SIDES)
        leaders = np.array(columns)
        leaders[start < stop] = self.leaders[start[start < stop]]
        return leaders

    def members(self, columns: np.ndarray) -> np.ndarray:
        """These columns and all that share a group with one, in ascending order."""
        return np.union1d(columns, self.columns[np.isin(self.leaders, self.leaders_of(columns))])

    def sizes(self, leaders: np.ndarray) -> np.ndarray:
        start, stop = (self._sorted_leaders.searchsorted(leaders, side) for side in _SIDES)
        return np.maximum(stop - start, 1)

    def largest(self, count: int) -> int:
        """The most columns that so many groups can have."""
        sizes = np.sort(np.unique(self.leaders, return_counts=True)[1])[-count:]
        return int(sizes.sum()) + count - len(sizes)

    @cached_property
    def _sorted_leaders(self) -> np.ndarray:
        return np.sort(self.leaders)


def _listed_members(groups: Mapping[Any, Any], matrix: FeatureMatrix) -> tuple[np.ndarray, ...]:
    """The columns that are listed, in ascending order, and the number of each one's group."""
    members = [np.unique(matrix.column_positions(columns)) for columns in groups.values()]
    columns = np.concatenate([NO_COLUMNS, *members])
    order = np.argsort(columns, kind="stable")
    codes = np.repeat(np.arange(len(members)), list(map(len, members)))
    columns, codes = columns[order], codes[order]
    if len(twice := np.flatnonzero(np.diff(columns) == 0)):
        one, other = (list(groups)[code] for code in codes[twice[0] : twice[0] + 2])
        raise ValueError(
            f"Column {columns[twice[0]]} is in both of the feature_groups {one!r} and {other!r}."
            " Groups must not overlap."
        )
    return columns, codes


class GroupPool(Pool):
    """A pool whose moves take whole groups. They are compared by their gain over √size.

    Noise alone makes a group gain in proportion to its size. Dividing by the size itself
    would hide a group in which one column of many matters.
    """

    def __init__(
        self,
        problem: Problem,
        design: Standardized,
        chosen: np.ndarray,
        fit: Fit,
        leaders: np.ndarray,
    ) -> None:
        super().__init__(problem, design, chosen, fit)
        # For each group, the positions of its columns in the design.
        self._groups = [problem.n_fixed + np.flatnonzero(leaders == x) for x in np.unique(leaders)]

    def n_chosen(self) -> int:
        return len(self._chosen_groups())

    def add(self, count: int, threshold: float | None, *, copies: bool = False) -> int:
        floor = self._least_squared_gradient(threshold)
        added = 0
        while added < count and (group := self._best_outside(floor, copies)) is not None:
            self._toggle(group)
            added += 1
        if added:
            self._adopt(self._train())
        return added

    def swap(self) -> None:
        for _ in range(self.n_chosen()):
            if (entering := self._best_outside(floor=-1.0, copies=False)) is None:
                return
            before = self.table.copy(), self.inside.copy()
            self._toggle(entering)
            leaving = min(self._chosen_groups()[::-1], key=self._group_gain)
            self._toggle(leaving)
            fit = None if leaving is entering else self._train()
            if fit is None or fit.objective >= self.fit.objective:
                self.table, self.inside = before
                return
            self._adopt(fit)

    def weakest_cost(self) -> float:
        return min(map(self._group_gain, self._chosen_groups()))

    def order_of_importance(self, problem: Problem) -> np.ndarray:
        """Order the groups by backward elimination, and each group's columns by their own gain."""
        place_among_picks = np.cumsum(self.inside) - 1 - self.problem.n_fixed
        column_gains = self.gains()
        dropped = []
        while groups := self._chosen_groups():
            weakest = min(groups[::-1], key=self._group_gain)
            dropped.append(weakest[np.argsort(-column_gains[weakest], kind="stable")])
            self._toggle(weakest)
        return place_among_picks[np.concatenate([*dropped[::-1], np.empty(0, int)])]

    def _chosen_groups(self) -> list[np.ndarray]:
        return [group for group in self._groups if self.inside[group[0]]]

    def _group_gain(self, group: np.ndarray) -> float:
        below = self.table[len(self.inside) :, group]
        twice_gain = np.vdot(below.T, np.linalg.solve(self.table[np.ix_(group, group)], below.T))
        # Rounding makes groups that tie in theory tie in fact, so that the lowest index wins.
        return float(f"{abs(twice_gain) / (2 * np.sqrt(len(group))):.{SETTINGS.group_tie_digits}g}")

    def _best_outside(self, floor: float, copies: bool) -> np.ndarray | None:
        new = (self._squares() > floor) & (copies | ~self.near[self.inside].any(axis=0))
        new &= self.gram.diagonal() > 0
        candidates = [
            group for group in self._groups if not self.inside[group[0]] and new[group].any()
        ]
        return max(candidates, key=self._group_gain, default=None)

    def _toggle(self, group: np.ndarray) -> None:
        from distsel.selection._compiled import sweep

        for row in group:
            sweep(self.table, self.inside, row)


class GroupSearch(SwapSearch):
    """The goal counts groups. A pass ranks them by their best column."""

    def __init__(self, problem: Problem, goal: Goal, scaling: int, groups: Groups) -> None:
        super().__init__(problem, goal, scaling)
        self._groups = groups

    def wanted(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        return self.problem.with_forced(self._pooled(selection, ranking))

    def largest_round(self) -> int:
        return self.most_picks() + 3 * SETTINGS.shortlist_size(self._expected_count())

    def most_picks(self) -> int:
        return self._groups.largest(self._expected_count())

    def _holds_all(self, selection: Selection, ranking: Ranking, columns: np.ndarray) -> bool:
        complete = super()._holds_all(selection, ranking, columns)
        return complete and bool(np.isin(ranking.indices, columns).all())

    def _pooled(self, selection: Selection, ranking: Ranking) -> np.ndarray:
        """The picks, and all columns of as many of the best groups as the pool has room for."""
        leaders = self._groups.leaders_of(ranking.best_first().indices)
        leaders = leaders[np.sort(np.unique(leaders, return_index=True)[1])]
        room = SETTINGS.group_shortlists * self._pass_size(selection)
        fitting = np.searchsorted(np.cumsum(self._groups.sizes(leaders)), room, "right")
        lacking = self.goal.count - len(np.unique(self._groups.leaders_of(selection.chosen)))
        taken = max(
            int(fitting), SETTINGS.fewest_groups, lacking if self.goal.threshold is None else 0
        )
        return self._groups.members(np.concatenate([selection.chosen, leaders[:taken]]))

    def _fill_pool(
        self, selection: Selection, ranking: Ranking, fetch: Fetch
    ) -> tuple[Selection, np.ndarray, Pool]:
        columns = self._pooled(selection, ranking)
        design = self._pool_design(columns, fetch)
        chosen = np.isin(columns, selection.chosen)
        leaders = self._groups.leaders_of(columns)
        return selection, columns, GroupPool(self.problem, design, chosen, selection.fit, leaders)
