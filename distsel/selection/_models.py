"""The models of each size that a finished search offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from distsel.data import Columns, Standardized
from distsel.selection._family import Family
from distsel.selection._held_out import FoldPath, ScoredPath
from distsel.selection._linear_model import LinearModel
from distsel.selection._optimism import Optimism, estimate_optimism, optimism_of_step
from distsel.selection._panel_ridge import with_panel_scaled
from distsel.selection._path import Path, Step
from distsel.selection._problem import Problem
from distsel.selection._search import Fetch
from distsel.selection._solver import ROUGH


@dataclass(frozen=True)
class Fitted:
    """A model on the problem's forced columns and the `picks`, which together are `columns`.

    It has a `step` if descent fitted it, and a `design` that is made once, when it is first used.
    """

    problem: Problem
    picks: np.ndarray
    columns: Columns
    model: LinearModel
    ridge: float
    make_design: Callable[[], Standardized]
    step: Step | None = None

    @cached_property
    def design(self) -> Standardized:
        return self.make_design()

    @cached_property
    def optimism(self) -> Optimism:
        if self.step is None:
            return estimate_optimism(self.problem, self.design, self.model)
        return optimism_of_step(self.problem, self.design, self.model, self.step)


@dataclass(frozen=True)
class Models(ABC):
    """A size counts picks, or groups of them. None is the largest, and 0 has no pick."""

    family: Family
    problem: Problem
    fetch: Fetch
    seed: int

    @abstractmethod
    def sizes(self) -> np.ndarray:
        """The sizes above zero that cross-validation should score."""

    @abstractmethod
    def picks(self, size: int | None = None) -> np.ndarray: ...

    @abstractmethod
    def fold_path(self, sizes: np.ndarray | None, test: np.ndarray, calibrates: bool) -> FoldPath:
        """The models of these sizes, to be scored on the search's `test` rows."""

    @cached_property
    def largest(self) -> Fitted:
        return self.fit(None)

    def fit(self, size: int | None) -> Fitted:
        problem, picks = self.problem, self.picks(size)
        columns = self.fetch(problem.with_forced(picks))
        (model,) = self.family.fit_path(problem, columns, [len(columns)], self.seed)
        ridge = problem.for_model(len(picks)).ridge
        return Fitted(problem, picks, columns, model, ridge, lambda: problem.design(columns)[0])

    def refitted(self, size: int | None, fetch: Fetch) -> Models:
        """Plain fits on the picks of this size, whose values come from elsewhere."""
        picks = self.picks(size)
        lengths = np.unique([0, len(picks)])
        return NestedModels(self.family, self.problem, fetch, self.seed, picks, lengths)


@dataclass(frozen=True)
class NestedModels(Models):
    """Fits on the first so many of the `chosen` columns. Each size has `lengths[size]` of them."""

    chosen: np.ndarray = field(repr=False)
    lengths: np.ndarray = field(repr=False)

    def sizes(self) -> np.ndarray:
        most = len(self.lengths) - 1
        sizes = [min(most, 1)]
        while sizes[-1] < most:
            sizes.append(min(self.family.next_size(sizes[-1]), most))
        return np.array(sizes)

    def picks(self, size: int | None = None) -> np.ndarray:
        return self.chosen[: self._length(size)]

    def fold_path(self, sizes: np.ndarray | None, test: np.ndarray, calibrates: bool) -> FoldPath:
        lengths = [self._length(size) for size in ([None] if sizes is None else sizes)]
        problem, family = self.problem, self.family
        columns = self.fetch(problem.with_forced(self.chosen[: lengths[-1]]))
        widths = [len(problem.forced) + length for length in lengths]
        models = list(family.fit_path(problem, columns, widths, self.seed, ROUGH))
        scaled = []
        if calibrates:
            scaled = family.on_one_scale(problem, problem.design(columns)[0], models)
        return FoldPath(models, scaled, test, columns.to_numpy(test))

    def _length(self, size: int | None) -> int:
        return int(self.lengths[-1 if size is None else min(size, len(self.lengths) - 1)])


@dataclass(frozen=True)
class PathModels(Models):
    """The steps of a descent. A size stands for the step that is nearest to it."""

    path: Path = field(repr=False)

    def sizes(self) -> np.ndarray:
        return self.path.sizes

    def picks(self, size: int | None = None) -> np.ndarray:
        return self._step(size).chosen[: 0 if size == 0 else None]

    def fit(self, size: int | None) -> Fitted:
        # A ridge that the user gave asks for the plain penalised fit.
        if size == 0 or not self.problem.raises_ridge:
            return super().fit(size)
        step = self._step(size)
        columns = self.fetch(self.problem.with_forced(step.chosen))
        design, moments = self.problem.design(columns, np.float32)
        model = self._model(*moments, step.coef)
        return Fitted(self.problem, step.chosen, columns, model, step.ridge, lambda: design, step)

    def fold_path(self, sizes: np.ndarray | None, test: np.ndarray, calibrates: bool) -> FoldPath:
        forced = self.fetch(self.problem.forced)
        design, (mean, scale) = self.problem.design(forced)
        models, scaled, scores = [], [], []
        for size in [None] if sizes is None else sizes:
            if size == 0:
                model = self.fit(0).model
                deviation = 1.0
                scores.append(np.empty((0, len(test))))
            else:
                # The picks' scores stand in for their columns, each with a weight of one.
                step = self._step(size)
                ones = np.ones(len(step.coef))
                coef = np.hstack([step.coef[:, : self.problem.n_fixed], np.diag(ones)])
                model = self._model(np.append(mean, 0 * ones), np.append(scale, ones), coef)
                deviation = step.spread
                scores.append(step.test_scores)
            models.append(model)
            divided = model.with_picks_divided(len(mean), deviation)
            scaled.append(with_panel_scaled(self.problem, design, divided))
        return ScoredPath(models, scaled, test, forced.to_numpy(test), scores)

    def refitted(self, size: int | None, fetch: Fetch) -> Models:
        ridge, models = self._step(size).ridge, super().refitted(size, fetch)
        return replace(models, problem=replace(self.problem, ridge=ridge))

    def _step(self, size: int | None) -> Step:
        return self.path.steps[-1] if size is None else self.path.nearest(size)

    def _model(self, mean: np.ndarray, scale: np.ndarray, coef: np.ndarray) -> LinearModel:
        coef = self.problem.loss.in_outcome_units(coef)
        return self.family.model_type(mean, scale, coef[:, 1:], coef[:, 0])
