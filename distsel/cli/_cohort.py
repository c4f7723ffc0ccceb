"""Check new data against a model, and stop or adapt it as the user says."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from distsel._messages import some
from distsel.cli._output import counted, say

if TYPE_CHECKING:
    from distsel.io import Covariates


@dataclass
class PreparedCohort:
    """The matrix to predict from, and what was done to it: for the JSON, and in words."""

    matrix: Any
    changes: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, words: str) -> None:
        say(words)
        self.notes.append(words)


def prepare_cohort(
    estimator: Any, matrix: Any, tables: list[Covariates], fill: bool, standardize: bool | None
) -> PreparedCohort:
    from distsel import ScaleWarning, report

    columns = report.model_columns(estimator)
    match = report.match_cohort(estimator, matrix, partly=fill)
    absent = columns[match.columns < 0]
    if len(columns) == 0:
        return PreparedCohort(matrix)
    cohort = PreparedCohort(report.fill_absent(estimator, matrix))
    if estimator.normalization_ is not None:
        _note_counts(cohort, estimator)
    if len(absent):
        cohort.changes["absent"] = names = estimator.feature_names_in_[absent].tolist()
        share = report.share_of_model(estimator, absent)
        cohort.note(f"Filled in for {some(names, 50)}, which are about {share:.0%} of the model.")
    if hasattr(estimator, "variants_in_") and not match.unchecked:
        _note_alleles(cohort, estimator, columns, match)
    for table in tables:
        for name in table.levels:
            _check_levels(cohort, estimator, columns, table, name, fill)

    if standardize:
        covariates = [name for table in tables for name in table.feature_names]  # type: ignore[union-attr]
        cohort.matrix = report.standardize_cohort(estimator, cohort.matrix, covariates)
        cohort.note("Each feature was given the mean and the deviation of the training data.")
    elif doubt := report.doubt_about_scale(estimator, cohort.matrix):
        if standardize is None:
            raise ValueError(
                f"{doubt} Or, if the cohort has about the same mix of outcomes, --standardize"
                " gives each feature its mean and deviation in training. --no-standardize takes"
                " the data as it is."
            )
        cohort.note(doubt)
    # The scale has been checked here, so the model need not warn of it again.
    warnings.simplefilter("ignore", ScaleWarning)
    return cohort


def _note_counts(cohort: PreparedCohort, estimator: Any) -> None:
    from distsel._base import ModelInputs

    in_use, _ = ModelInputs(estimator).for_cohort(cohort.matrix)
    cohort.changes["panel"] = in_use is not estimator
    if in_use is estimator:
        return
    words = (
        "The data has too few other genes for a total, so the fit on the total of the model's"
        " own genes is used."
    )
    accuracy = getattr(estimator, "panel_accuracy_", None)
    cohort.note(f"{words} Its cross-validated {accuracy}." if accuracy else words)


def _check_levels(
    cohort: PreparedCohort, estimator: Any, columns: Any, table: Covariates, name: str, fill: bool
) -> None:
    """A category that training never saw must not pass for the first, which has no column."""
    from distsel.report import share_of_model

    names = estimator.feature_names_in_[columns].tolist()
    own = [place for place, each in enumerate(names) if each.startswith(f"{name}=")]
    recorded = getattr(estimator, "covariate_levels_", {}).get(name)
    known = recorded or [names[place].removeprefix(f"{name}=") for place in own]
    if not (new := table.unknown_levels(name, known)):
        return
    if recorded is None:
        unrecorded = f"The model does not record the first category of {name!r}"
        if len(new) > 1:
            raise ValueError(f"{unrecorded}, and only one of {some(new)} can be it. Fit it again.")
        cohort.note(f"{unrecorded}, and {new[0]!r} is taken for it.")
        return
    problem = f"The covariate {name!r} has {some(new)}, but training saw only {some(known)}."
    share = f"about {share_of_model(estimator, columns[own]):.0%} of the model"
    if not fill:
        raise ValueError(
            f"{problem} --fill-absent takes the training mean for those samples, and loses {share}."
        )
    cohort.changes.setdefault("new_categories", {})[name] = new
    cohort.note(f"{problem} Those samples have the training mean, which loses {share}.")


def _note_alleles(cohort: PreparedCohort, estimator: Any, columns: Any, match: Any) -> None:
    """Say what was done to make the data count the same alleles as the model."""
    flipped = estimator.feature_names_in_[columns[match.flipped]].tolist()
    n_variants = sum(
        map(bool, estimator.variants_in_["effect_allele"][columns[match.columns >= 0]])
    )
    cohort.note(
        f"Matched the alleles of {counted(n_variants, 'variant')}: {len(flipped):,} flipped,"
        f" {len(match.other_strand):,} on the other strand."
    )
    if match.ambiguous:
        cohort.note(
            f"The strand of {counted(len(match.ambiguous), 'A/T or C/G variant')} cannot be told:"
            f" {some(match.ambiguous, 50)}."
        )
    cohort.changes |= {"flipped": flipped, "other_strand": match.other_strand}
    cohort.changes["ambiguous"] = match.ambiguous
