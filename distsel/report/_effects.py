"""What each chosen feature does: its direction in words, and its effect in the field's terms.

A model's weights are shrunk, and share out what correlated features have in common. So each
effect comes from a plain fit of that one feature and the covariates, as papers report it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel._base._training import read_training
from distsel.data import Block, FeatureMatrix
from distsel.report._cohort import fetch_block
from distsel.report._models import name_class, weighted_class
from distsel.report._study import Study
from distsel.selection._linear_model import fit_path
from distsel.selection._problem import Problem
from distsel.selection._solver import EXACT
from distsel.selectors import selector_classes
from distsel.selectors._survival import with_strata

EFFECTS = {"svm": "odds_ratio", "logistic": "odds_ratio", "linear": "effect", "cox": "hazard_ratio"}
_WORDS = {
    "linear": ("higher means a lower outcome", "higher means a higher outcome"),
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
    block, classes = fetch_block(study.matrix, columns), getattr(selector, "classes_", None)
    links, errors = _links(block, study, classes)
    order, weights = np.argsort(np.argsort(columns)), None
    if hasattr(selector, "weights_"):
        weights = selector.model_.weights[:, order]

    rows, weighted = [], weighted_class(selector)
    for place, column in enumerate(columns):
        # With many classes, a feature is described for the one that it marks.
        output = int(abs(links[:, place]).argmax())
        weight = None if weights is None else float(weights[output, place])
        row: dict[str, Any] = {}
        if weight is not None:
            row["weight"] = -weight if weighted == 0 else weight
            if classes is not None:
                row["weight_for"] = classes.tolist()[output if positive is None else weighted]
        row |= _direction(selector, model, output, links[output, place] / errors[output], weight)
        if with_sizes and weight is not None:
            code = output if positive is None else positive
            target = None if classes is None else classes.tolist()[code]
            step, per = _step(block.to_float(np.array([place])), study.matrix, column)
            change = step * _plain_slope(block, place, study, target)
            ratio = np.exp(min(change, 100)).clip(*_RATIOS)
            row |= {EFFECTS[model]: float(change if model == "linear" else ratio)}
            row |= ({} if classes is None else {"odds_of": target}) | {"per": per}
        rows.append(row)
    return rows


def _links(block: Block, study: Study, classes: Any) -> tuple[np.ndarray, np.ndarray]:
    """How each column follows each output beside the covariates, and the standard errors."""
    labels, n_forced = study.labels, len(study.forced)
    if classes is not None:
        members = labels == classes[:, None]
        shares = members / members.sum(axis=1, keepdims=True)
        # Each class against the average class, so that a large one does not hide the others.
        contrasts = (shares - shares.mean(axis=0))[1 if len(classes) == 2 else 0 :]
    elif study.model == "cox":
        # The residuals with no feature: each sample's events, less those expected in its time.
        contrasts = _problem(study, None).loss.at_zero.residuals
    else:
        contrasts = (labels - labels.mean()).astype(float)[None]
    statistics, _ = block.summarize()

    def z_scores(columns: slice) -> np.ndarray:
        spread = np.where(statistics.std[columns] > 0, statistics.std[columns], np.inf)
        return np.nan_to_num((block.to_float(columns) - statistics.mean[columns]) / spread)

    covariates = z_scores(slice(n_forced))
    rest = contrasts - (covariates @ np.linalg.lstsq(covariates, contrasts.T)[0]).T
    # One at a time, since sparse picks may be too many to hold as floats.
    picks = (rest @ z_scores(slice(j, j + 1)) for j in range(n_forced, block.shape[1]))
    return np.hstack([contrasts @ covariates, *picks]), np.linalg.norm(contrasts, axis=1)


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


def _plain_slope(block: Block, place: int, study: Study, target: Any) -> float:
    """The coefficient of one column beside the covariates, with no ridge, in its own unit.

    For classes, it is the change in the log odds of the class `target`.
    """
    problem = _problem(study, target)
    used = np.union1d(problem.forced, [place])
    (fitted,) = fit_path(problem, block.columns(used, used), [len(used)], EXACT)
    return float(fitted.slopes[0, used.searchsorted(place)])


def _problem(study: Study, target: Any) -> Problem:
    """The plain model's, for a block that begins with the covariates."""
    selector = selector_classes("logistic" if study.model == "svm" else study.model)[0](ridge=0)
    y = study.labels if target is None else study.labels == target
    training: Any = read_training(study.matrix, y, None, selector._outcome_type(y))
    training, _ = with_strata(training, study.groupings.get("strata"))
    return selector._family().problem(training, np.arange(len(study.forced)))


def _step(values: np.ndarray, matrix: FeatureMatrix, column: int) -> tuple[float, str]:
    """The step that the field gives an effect for, and that in words."""
    values = values[values == values]
    if matrix.variants is not None and (allele := matrix.variants[column]["effect_allele"]):
        return 1.0, f"copy of {allele}"
    if np.isin(values, (0, 1)).all():
        return 1.0, "1 against 0"
    return float(values.std()), "standard deviation"
