"""What each chosen feature does: its direction in words, and its effect in the field's terms.

A model's weights are shrunk, and share out what correlated features have in common. So each
effect comes from a plain fit of that one feature and the covariates, as papers report it.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from distsel.engine import Slot
from distsel.report._associations import one_step_slopes
from distsel.report._models import name_class, weighted_class
from distsel.report._study import Study
from distsel.selection._linear_model import fit_path
from distsel.selection._problem import Problem
from distsel.selection._solver import EXACT

EFFECTS = {"svm": "odds_ratio", "logistic": "odds_ratio", "linear": "effect", "cox": "hazard_ratio"}
EFFECTS["poisson"] = "rate_ratio"
_WORDS = {
    "linear": ("higher means a lower outcome", "higher means a higher outcome"),
    "poisson": ("higher means a lower count", "higher means a higher count"),
    "cox": ("higher means less risk", "higher means more risk"),
}
# A feature that is this many standard errors from no link has a direction by itself.
_CLEAR = 2.0
# A feature that separates the classes has no finite ratio.
_RATIOS = (1e-6, 1e6)


def describe_effects(
    selector: Any, study: Study, positive: int | None, with_sizes: bool
) -> list[dict[str, Any]]:
    """For each of `selected_`, its direction, and any weight, marked class and effect."""
    columns, model = selector.selected_, study.model
    classes, weighted = getattr(selector, "classes_", None), weighted_class(selector)
    links = _links(study, columns, classes)
    # With many classes, a feature is described for the one that it marks.
    outputs = abs(links.products).argmax(axis=0).tolist()
    weights = None
    if hasattr(selector, "weights_"):
        weights = selector.model_.weights[:, np.argsort(np.argsort(columns))]

    rows = []
    for place, output in enumerate(outputs):
        weight = None if weights is None else float(weights[output, place])
        row: dict[str, Any] = {}
        if weight is not None:
            row["weight"] = -weight if weighted == 0 else weight
            if classes is not None:
                row["weight_for"] = classes.tolist()[output if positive is None else weighted]
        link = links.products[output, place] / links.errors[output]
        rows.append(row | _direction(selector, model, output, link, weight))
    if not with_sizes or weights is None:
        return rows

    codes = outputs if positive is None else [positive] * len(outputs)
    targets = [None if classes is None else classes.tolist()[code] for code in codes]
    slopes, steps = _slopes(study, columns, targets), _steps(study, columns)
    for row, target, slope, (step, per) in zip(rows, targets, slopes, steps, strict=True):
        ratio = np.exp(min(step * slope, 100)).clip(*_RATIOS)
        row[EFFECTS[model]] = float(step * slope if model == "linear" else ratio)
        if classes is not None:
            row["odds_of"] = target
        row["per"] = per
    return rows


class _Links(NamedTuple):
    """How each column follows each output beside the covariates, and the outputs' errors."""

    products: np.ndarray
    errors: np.ndarray


def _links(study: Study, columns: np.ndarray, classes: Any) -> _Links:
    labels, forced = study.labels, columns[: len(study.forced)]
    if classes is not None:
        members = labels == classes[:, None]
        shares = members / members.sum(axis=1, keepdims=True)
        # Each class against the average class, so that a large one does not hide the others.
        contrasts = (shares - shares.mean(axis=0))[1 if len(classes) == 2 else 0 :]
    elif study.model == "cox":
        # The residuals with no feature: each sample's events, less those expected in its time.
        contrasts = study.plain_problem(None).loss.at_zero.residuals
    else:
        contrasts = (labels - labels.mean()).astype(float)[None]
    weights, limits = np.ones(len(labels)), np.full(len(forced), np.inf)
    design, _ = study.covariate_columns.only(forced).standardize(None, weights, limits, np.float64)
    covariates = design.to_numpy()[:, 1:]
    rest = contrasts - (covariates @ np.linalg.lstsq(covariates, contrasts.T)[0]).T
    products = [contrasts @ covariates]
    if len(picks := columns[len(forced) :]):
        products.append(study.map_columns("find directions", picks, _products, rest))
    return _Links(np.hstack(products), np.linalg.norm(contrasts, axis=1))


def _products(slot: Slot) -> np.ndarray:
    statistics, products = slot.data.summarize(None, slot.constants)
    return products / np.where(statistics.std > 0, statistics.std, np.inf)


def _direction(
    selector: Any, model: str, output: int, link: float, weight: float | None
) -> dict[str, Any]:
    """`link` is how the feature by itself follows the output, in standard errors."""
    rises, caveat = link > 0, ""
    if weight is None and abs(link) < _CLEAR:
        return {"direction": "no simple direction"} | ({} if model in _WORDS else {"marks": ""})
    # A feature may serve to correct others, and so have a weight that it would not have alone.
    if weight and rises != (weight > 0):
        if abs(link) < _CLEAR:
            rises, caveat = weight > 0, ", given the other features"
        else:
            caveat = ", but reversed given the other features"
    if model in _WORDS:
        return {"direction": _WORDS[model][int(rises)] + caveat}
    classes = selector.classes_.tolist()
    marked = classes[int(rises) if len(classes) == 2 else output]
    side = "higher" if rises or len(classes) == 2 else "lower"
    return {"direction": f"{side} in {name_class(marked)}{caveat}", "marks": marked}


def _slopes(study: Study, columns: np.ndarray, targets: list[Any]) -> np.ndarray:
    """The coefficient of each column beside the covariates, with no ridge, in its own unit.

    For classes, it is the change in the log odds of its class among the `targets`.
    """
    n_forced = len(study.forced)
    is_large = study.is_large(len(columns) - n_forced)
    is_fitted = np.arange(len(columns)) < (n_forced + study.n_detailed if is_large else np.inf)
    at_hand = study.fetch(columns[is_fitted][n_forced:])
    at_hand.update(study.covariate_columns)
    slopes = np.empty(len(columns))
    for target in dict.fromkeys(targets):
        problem = study.plain_problem(target)
        is_own = np.array([t == target for t in targets])

        @cache
        def fit(*pick: int, problem: Problem = problem) -> np.ndarray:
            used = at_hand.only(np.array([*columns[:n_forced], *pick], np.int64))
            return next(fit_path(problem, used, [len(used)], EXACT)).slopes[0]

        for place in np.flatnonzero(is_own & is_fitted):
            slopes[place] = fit()[place] if place < n_forced else fit(columns[place])[-1]
        if (rest := is_own & ~is_fitted).any():
            slopes[rest] = one_step_slopes(study, columns[rest], target)
    return slopes


def _steps(study: Study, columns: np.ndarray) -> list[tuple[float, str]]:
    """The step that the field gives each column's effect for, and that in words."""
    variants = study.matrix.variants
    alleles = np.full(len(columns), "") if variants is None else variants["effect_allele"][columns]
    steps = [(1.0, f"copy of {allele}") for allele in alleles]
    if len(others := np.flatnonzero(alleles == "")):
        deviations = study.map_columns("measure spread", columns[others], _deviations)
        for place, std in zip(others, deviations.tolist(), strict=True):
            steps[place] = (1.0, "1 against 0") if np.isnan(std) else (std, "standard deviation")
    return steps


def _deviations(slot: Slot) -> np.ndarray:
    """Each column's deviation over the cells that it has, or NaN if those are only 0 and 1."""
    deviations = np.full(slot.data.shape[1], np.nan)
    for place in range(len(deviations)):
        values = slot.data.to_float(np.array([place]))
        known = values[~np.isnan(values)]
        if not np.isin(known, (0, 1)).all():
            deviations[place] = known.std()
    return deviations
