"""Select features, and make all the checks that a reader needs in order to trust them."""

from __future__ import annotations

from typing import Any

import numpy as np

from distsel import evidence
from distsel.data import FeatureMatrix
from distsel.report._associations import significance
from distsel.report._depth import judge_counts
from distsel.report._features import feature_rows
from distsel.report._findings import Analysis
from distsel.report._models import choose_model, positive_class
from distsel.report._performance import SPECIFICITY, Performance
from distsel.report._stand_ins import find_stand_ins
from distsel.report._study import Study
from distsel.selectors import FDRSelector, StabilitySelector
from distsel.selectors._models import MODELS

_DEFAULT_FOLDS = 5
_FEW_OF_A_CLASS = 30


def analyze(
    matrix: FeatureMatrix,
    n_features: int | None = None,
    *,
    model: str = "auto",
    fdr: float | None = None,
    groups: Any = None,
    strata: Any = None,
    positive: Any = None,
    specificity: float | None = None,
    thorough: bool = True,
    n_folds: int | None = None,
    max_features: int | None = None,
    **options: Any,
) -> Analysis:
    """Select features from a labelled matrix, and check the selection.

    Parameters
    ----------
    n_features
        How many to choose. By default cross-validation decides, up to `max_features`.
    model : "svm", "logistic", "linear", "poisson", "cox", or "auto"
        That is the SVM for classes, but logistic for genotypes or with `fdr`; linear for numbers
        with decimals; and Cox for survival. Over 20 distinct whole numbers are an error.
    fdr
        In place of `n_features`, choose those that are real at this false discovery rate.
        Its search stops at `max_features`.
    groups
        Samples with the same value are kept together in folds and resamples.
    strata
        For Cox, samples with the same value share a baseline hazard.
    positive
        Which of two classes odds, sensitivity and weights are for. By default the second, but for
        odds and sensitivity the first if only the second is named like a control.
    specificity
        That at which the positive class's sensitivity is given. By default 0.9.
    thorough
        Also find the accuracy of a given number of features, the effects, the stability and the
        stand-ins, and each variant's own significance, and give an SVM probabilities. In a large
        study some of those are scaled down, as `Analysis.shortcuts` says.
    n_folds
        By default five. With `n_features`, fewer if a class is too small for five.
    options
        Parameters of the model's selector. Give `forced` as positions or names.
    """
    given = {"fdr": fdr, "strata": strata, "positive": positive, "specificity": specificity}
    model = choose_model(matrix, model, [*options, *(k for k, v in given.items() if v is not None)])
    if fdr is not None and n_features is not None:
        raise ValueError("Give either a number of features or a false discovery rate, not both.")
    study = Study.of(matrix, model, {"groups": groups, "strata": strata}, options)
    if positive is not None or specificity is not None:
        # Both need exactly two classes, which is checked before anything is fitted.
        classes = np.unique(study.labels)
        code = positive_class(classes, classes[-1] if positive is None else positive)
        positive = None if positive is None else classes.tolist()[code]
    n_units = study.count_scarcest()
    is_resampled = thorough and n_units > 1
    if model == "svm" and is_resampled:
        study.options = {"probability": True} | options

    # Select by a rate or a number. With neither, cross-validation selects.
    selector = discoveries = validation = None
    if fdr is not None:
        most: dict[str, Any] = {"max_features": max_features} if max_features else {}
        discoveries = study.fit(FDRSelector(fdr, model=model, **most), "discoveries")
        n_features = len(discoveries.selected_) - len(study.forced)
        selector = study.refit(discoveries) if n_features else discoveries
    elif n_features is not None:
        selector = study.select(n_features, study.matrix)
    if selector is None or n_folds or is_resampled:
        n_folds = n_folds or (_DEFAULT_FOLDS if selector is None else min(n_units, _DEFAULT_FOLDS))
        validation = MODELS[model].cross_validated(n_features or max_features, cv=n_folds)
        validation = study.fit(validation, "folds")

    # Gather the evidence for the selection.
    analysis = Analysis(model, validation if selector is None else selector, validation)
    analysis.discoveries = discoveries
    if groups is not None:
        analysis.n_groups = len(set(study.groupings["groups"].tolist()))
    if thorough and not is_resampled and model in ("svm", "logistic"):
        analysis.lone_class = str(study.count_by_class().idxmin())
    if positive is not None:
        analysis.selector.positive_class_ = positive
    if validation is not None:
        held_out = evidence.validate(validation, largest=bool(n_features))
        analysis.performance = Performance(held_out, analysis.positive, specificity or SPECIFICITY)
    sampled = study.of_rows(getattr(analysis.selector, "sampled_rows_", None))
    _check_features(analysis, sampled, thorough, is_resampled)
    analysis.matrix = study.matrix
    judge_counts(analysis, study, largest=bool(n_features))
    if analysis.verdict:
        analysis.selector.verdict_ = analysis.verdict
    return analysis


def _check_features(analysis: Analysis, study: Study, thorough: bool, is_resampled: bool) -> None:
    """Add the stability, the test for signal, the stand-ins, and what is known of each feature."""
    selector, n_forced = analysis.selector, len(study.forced)
    n_picks = len(selector.selected_) - n_forced
    if thorough and study.is_large(n_picks):
        analysis.is_scaled_down, analysis.n_detailed = True, study.n_detailed
    elif is_resampled:
        stability = StabilitySelector(model=study.model, n_features_to_rank=max(n_picks, 1))
        analysis.stability = study.fit(stability, "halves")
    if (tested := analysis.discoveries or analysis.stability) is not None:
        analysis.p_value = tested.p_value_
    elif analysis.performance:
        analysis.p_value = _test_for_signal(study, analysis.performance)
    if analysis.is_scaled_down:
        analysis.stand_ins = find_stand_ins(selector, study)
    elif thorough and len(selector.selected_):
        analysis.stand_ins = selector.find_stand_ins(study.matrix)
    if thorough and study.matrix.variants is not None:
        analysis.significance = significance(study)
    analysis.features = feature_rows(analysis, study, thorough)
    has_many_classes = len(getattr(selector, "classes_", ())) > 2
    if thorough and has_many_classes and n_picks and analysis.verdict != "no signal":
        analysis.markers = selector.find_markers(study.matrix)


def _test_for_signal(study: Study, performance: Performance) -> float:
    """The test costs samples × classes × shuffles. A strong signal shows in a few samples."""
    import pandas as pd

    def test(part: Study) -> float:
        forced = part.options.get("forced")
        return evidence.signal_test(*part.data, part.model, forced, **part.groupings)

    if study.has_many_scores and performance.validation.gain.low > 0:
        shuffled = pd.Series(study.labels).sample(frac=1, random_state=0)
        few = shuffled.groupby(shuffled).head(_FEW_OF_A_CLASS).index.sort_values().to_numpy()
        # It is final only if no shuffle came close.
        if (p_value := test(study.of_rows(few))) <= 1 / (1 + FDRSelector().n_permutations):
            return p_value
    return test(study)
