"""Folds and half-samples of the training rows, both of which respect `groups`."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from distsel._base import Outcome, Training
from distsel.data import is_survival

Fold = tuple[np.ndarray, np.ndarray]


def group_codes(groups: Any, training: Training) -> np.ndarray | None:
    """Each training row's group, numbered from 0."""
    if groups is None:
        return training.outcome.own_groups()
    return training.encode(groups, "groups", "group")[0]


def make_folds(cv: Any, training: Training, groups: Any, seed: int) -> list[Fold]:
    """Each fold's training and test rows, as positions among the training rows."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    codes, n_rows = group_codes(groups, training), len(training.rows)
    if cv is None or isinstance(cv, Integral):
        n_folds = 5 if cv is None else int(cv)
        why = f"{n_folds} folds need {n_folds}: use fewer folds"
        training.outcome.require_members(codes, n_folds, why)
        kind = StratifiedKFold if codes is None else StratifiedGroupKFold
        splitter = kind(n_folds, shuffle=True, random_state=seed)
        folds = list(splitter.split(np.empty((n_rows, 0)), training.outcome.bins(n_folds), codes))
    else:
        folds = _users_folds(cv, training, groups)
        codes = None if groups is None else codes
    if not folds:
        raise ValueError("cv gave no folds.")
    for number, (train, test) in enumerate(folds):
        _check_fold(number, train, test, training, codes)
    return folds


def _users_folds(cv: Any, training: Training, groups: Any) -> list[Fold]:
    from sklearn.model_selection import StratifiedKFold, check_cv

    splitter = check_cv(cv)
    if isinstance(splitter, StratifiedKFold):
        why = f"{splitter.n_splits} folds need as many"
        training.outcome.require_members(None, splitter.n_splits, why)
    # The user's folds number all of the rows, those of weight zero too.
    place = np.full(training.n_given, -1)
    place[training.rows] = np.arange(len(training.rows))
    y = training.y["event"] if is_survival(training.y) else training.y
    folds = []
    for train, test in splitter.split(np.zeros((len(y), 1)), y, groups):
        train, test = place[train], place[test]
        folds.append((train[train >= 0], test[test >= 0]))
    return folds


def _check_fold(
    number: int, train: np.ndarray, test: np.ndarray, training: Training, groups: np.ndarray | None
) -> None:
    if len(test) == 0:
        raise ValueError(f"Fold {number} has no test rows.")
    if defect := training.outcome.take(train).defect():
        raise ValueError(f"{defect} in the training rows of fold {number}.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ValueError(
            f"Fold {number} has one of the groups on both sides. Use a splitter that knows about"
            " groups, or give cv as a number."
        )


def deal(
    bins: np.ndarray, groups: np.ndarray | None, n_sets: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's set. Rows, or whole groups, are dealt out in turn from one bin after another."""
    groups = np.arange(len(bins)) if groups is None else groups
    # A group that is in several bins counts for its rarest.
    rarity = np.argsort(np.argsort(np.bincount(bins), kind="stable"))
    # Small integers sort in linear time.
    rarity = rarity.astype(np.min_scalar_type(rarity.max()))
    group_bins = np.full(groups.max() + 1, rarity.max())
    np.minimum.at(group_bins, groups, rarity[bins])
    order, sets = rng.random(len(group_bins)).argsort(), np.empty(len(group_bins), np.intp)
    sets[order[group_bins[order].argsort(kind="stable")]] = np.arange(len(sets)) % n_sets
    return sets[groups]


def half_samples(
    bins: np.ndarray, groups: np.ndarray | None, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Stratified halves of the rows, or of the groups, each followed by its complement."""
    sides = (deal(bins, groups, 2, rng) for _ in range(-(-count // 2)))
    return [np.flatnonzero(side == half) for side in sides for half in (0, 1)][:count]


def usable_folds(outcome: Outcome, sets: np.ndarray) -> list[Fold]:
    """A fold that holds out each set of rows, unless the rest could not be learnt from."""
    folds = ((np.flatnonzero(sets != i), np.flatnonzero(sets == i)) for i in np.unique(sets))
    return [(train, test) for train, test in folds if not outcome.take(train).defect()]
