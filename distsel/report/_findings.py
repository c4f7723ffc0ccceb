"""What an analysis found, and how that is put in words."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from distsel import evidence
from distsel.report._effects import EFFECTS
from distsel.report._models import positive_class, weighted_class
from distsel.report._performance import Accuracy, Performance
from distsel.report._stand_ins import REACH
from distsel.selectors import FDRSelector

_MODEL_NAMES = {
    "svm": "a support vector machine",
    "logistic": "logistic regression",
    "linear": "linear regression",
    "poisson": "Poisson regression",
    "cox": "Cox regression",
}
# Tests and intervals count a group as one sample, so with fewer they can hardly find a signal.
_FEWEST_GROUPS = 4
_ANCESTRY = re.compile(
    r"(.*[ _.])?(pc|ev|mds|covar|eigenvec)[ _.]?\d+(_avg)?|.*(ancestr|popul).*", re.I
)


@dataclass
class Analysis:
    """A fitted selector, and whichever of the checks on it were made.

    Attributes
    ----------
    model
        "svm", "logistic", "linear" or "cox".
    selector
        The model on the chosen features.
    validation
        The cross-validated selector, whose held-out predictions `performance` measures.
    discoveries
        The `FDRSelector` that chose the features, if a rate was asked for.
    markers
        With three or more classes, the table of the selector's `find_markers`.
    p_value
        That of the test for any signal.
    matrix
        The samples that were analysed, with any counts normalised.
    panel_accuracy
        For counts, the accuracy where only the chosen genes are measured.
    depth_accuracy
        That of depth and the covariates alone, where it could explain the `accuracy`.
    features
        What is known of each chosen feature, whatever the verdict. See `picks`.
    significance
        For genotypes, each column's own −log₁₀ p beside the covariates, or NaN.
    is_scaled_down, n_detailed
        Whether the study is too large for the usual checks, and how many picks then get the costly
        ones. See `shortcuts`.
    n_groups
        How many groups the samples are in, if any were given.
    lone_class
        A class with a single sample or group, which kept the checks from being made.
    forced_are
        What to call the forced features, in the plural. See `call_forced`.
    """

    model: str
    selector: Any
    validation: Any = None
    performance: Performance | None = None
    discoveries: Any = None
    stability: Any = None
    stand_ins: Any = None
    markers: Any = None
    p_value: float | None = None
    matrix: Any = None
    features: list[dict[str, Any]] = field(default_factory=list, repr=False)
    panel_accuracy: Accuracy | None = None
    depth_accuracy: float | None = None
    significance: np.ndarray | None = field(default=None, repr=False)
    is_scaled_down: bool = False
    n_detailed: int = 0
    n_groups: int | None = None
    lone_class: str | None = None
    forced_are: str = "covariates"

    def call_forced(self, words: str) -> None:
        """Have the findings and the measures call the forced features by these words."""
        self.forced_are = words
        if self.performance:
            self.performance = replace(self.performance, forced_are=words)

    @property
    def accuracy(self) -> Accuracy | None:
        """The main measure of the held-out predictions."""
        return self.performance.accuracy if self.performance else None

    @property
    def positive(self) -> int | None:
        """The position of the class that odds and sensitivity are for, if there are two."""
        classes = getattr(self.selector, "classes_", np.empty(0))
        return positive_class(classes, getattr(self.selector, "positive_class_", None))

    @property
    def verdict(self) -> str | None:
        """ "signal", "no signal" or "inconclusive". None if nothing was tested."""
        p_value = self.p_value
        gain = self.performance.validation.gain if self.performance else None
        is_linked = evidence.verdict(p_value, None) == "signal"
        # The test sees only linear links, so it cannot speak against a curved one.
        if getattr(self.selector, "kernel", None) == "rbf" and not is_linked:
            p_value = None
        # With a false discovery rate the test decides: a real effect may hardly help to predict.
        if self.discoveries is not None and is_linked:
            gain = None
        if self._owes_to_depth:
            return "no signal"
        verdict = evidence.verdict(p_value, gain)
        return "inconclusive" if verdict == "no signal" and self._has_few_groups else verdict

    @property
    def _has_few_groups(self) -> bool:
        return self.n_groups is not None and self.n_groups < _FEWEST_GROUPS

    @property
    def _owes_to_depth(self) -> bool:
        if self.depth_accuracy is None or (accuracy := self.accuracy) is None:
            return False
        return (accuracy.value if self._has_few_groups else accuracy.low) <= self.depth_accuracy

    @property
    def found_signal(self) -> bool | None:
        return None if self.verdict is None else self.verdict == "signal"

    @property
    def covariates(self) -> list[str]:
        """The names of the forced features."""
        return [row["feature"] for row in self.features if row["rank"] == "forced"]

    @property
    def n_picks(self) -> int:
        return len(self.features) - len(self.covariates)

    def picks(self) -> list[dict[str, Any]]:
        """A row for each chosen feature: the forced ones, and then the picks, best first.

        With no signal, a pick is not stable, and has no direction and no effect.
        """
        rows = [dict(row) for row in self.features]
        for row in rows[len(self.covariates) :] if self.verdict == "no signal" else ():
            blank = dict.fromkeys(("direction", "marks", "odds_of", "per", "stable_with"), "")
            unfounded = blank | {EFFECTS[self.model]: None, "stable": False}
            row |= {name: value for name, value in unfounded.items() if name in row}
        return rows

    def describe_model(self) -> str:
        """The model, and what the sign of a weight means."""
        words = f"The model is {_MODEL_NAMES[self.model]}."
        targets = {"linear": "a higher number", "poisson": "a higher count", "cox": "a higher risk"}
        target = targets.get(self.model)
        if (code := weighted_class(self.selector)) is not None:
            target = repr(str(self.selector.classes_[code]))
        if (normalization := self.selector.normalization_) is not None:
            words = f"{normalization.describe()} {words}"
        has_sign = target and hasattr(self.selector, "weights_")
        return f"{words} A positive weight points to {target}." if has_sign else words

    def describe_p_value(self) -> str:
        """Shuffles cannot show a p-value below that of the data alone among them."""
        assert self.p_value is not None
        is_floor = self.p_value <= 1 / (1 + FDRSelector().n_permutations) + 1e-12
        return f"p {'≤' if is_floor else '='} {self.p_value:.2g}"

    def headline(self) -> str:
        """The verdict, in a sentence."""
        beyond = f" beyond the {self.forced_are}" * bool(self.covariates)
        width = self.selector.n_features_in_ - len(self.covariates)
        chosen = f"{self.n_picks:,} of {width:,} features"
        unmet = "they do as well alone" if self.covariates else "no feature was chosen"
        if self.discoveries is not None:
            rate = f"a false discovery rate of {100 * self.discoveries.fdr:g}%"
            chosen, unmet = f"{chosen}, at {rate}", f"no feature passes {rate}"
        if self.verdict == "signal" and not self.n_picks:
            return f"There is a signal{beyond}, but {unmet}"
        at_rate = f", and {unmet}" * (self.discoveries is not None and not self.n_picks)
        return {
            "signal": f"There is a signal{beyond}: {chosen}",
            "inconclusive": f"Inconclusive: the evidence for a signal{beyond} is mixed{at_rate}",
            "no signal": f"No signal was found{beyond}",
            None: f"Not tested: {chosen}",
        }[self.verdict]

    def shortcuts(self) -> list[str]:
        """How the checks of a large study differ from the usual ones."""
        shortcuts = []
        first = f"the first {self.n_detailed} picks"
        if (rows := getattr(self.selector, "sampled_rows_", None)) is not None:
            shortcuts.append(
                f"The selection and its checks use {len(rows):,} of the {len(self.matrix):,}"
                " samples: all of each small class, and a random part of each large one."
            )
        if not self.is_scaled_down or not self.n_picks:
            return shortcuts
        if self.validation is not None:
            shortcuts.append(
                f"Stability is the share of the {len(self.validation.fold_selected_)} folds that"
                " picked a feature, and no feature is marked as stable. Folds agree more often"
                " than the usual random halves."
            )
        if self.matrix.variants is not None:
            shortcuts.append(f"Stand-ins were sought among the {REACH} variants on each side.")
        elif self.n_picks > self.n_detailed:
            shortcuts.append(f"Stand-ins were sought for {first}.")
        if self.n_picks > self.n_detailed and self.model != "linear":
            name = EFFECTS[self.model].replace("_", " ")
            shortcuts.append(
                f"After {first}, each {name} is a one-step estimate, which is rough far from 1."
            )
        return shortcuts

    def cautions(self) -> list[str]:
        """What a reader should know before acting on the features."""
        cautions = []
        baseline = f"the {self.forced_are} alone" if self.covariates else "chance"
        if self.verdict == "no signal" and self.n_picks:
            cautions.append("A search always returns features. Do not take these for findings.")
        if self._owes_to_depth:
            cautions.append("Sequencing depth alone predicts the outcome as well as the genes do.")
        if self.verdict == "inconclusive" and self._has_few_groups:
            cautions.append(
                f"Tests and intervals count each group as one sample, and {self.n_groups} are too"
                " few to show that the features hold in others."
            )
        elif self.verdict == "inconclusive":
            is_linked = evidence.verdict(self.p_value, None) == "signal"
            cautions.append(
                f"Some feature follows the outcome, but predictions do not clearly beat {baseline}."
                if is_linked
                else f"Predictions beat {baseline}, but no feature stands out from shuffled data."
            )
            if self.n_picks:
                cautions.append("Take the features for candidates, to be tested on new samples.")
        if self.verdict == "signal" and self.performance:
            if evidence.verdict(None, self.performance.validation.gain) != "signal":
                cautions.append(f"Predictions from the features do not clearly beat {baseline}.")
        elif self.verdict and not self.performance:
            cautions.append("The verdict is the test's alone: nothing was cross-validated.")
        if self.lone_class is not None and not self.performance:
            cautions.append(
                f"Nothing was cross-validated, since the class {self.lone_class!r} has only one"
                f" {'sample' if self.n_groups is None else 'group'}. Leave its label blank, or"
                " merge it with another."
            )
        if self.discoveries is None and self.covariates and not self.n_picks:
            cautions.append(f"No feature was chosen, so the model has only the {self.forced_are}.")
        if self.discoveries is not None and not self.n_picks and self.performance:
            cautions.append("The measures are those of a selection without --fdr.")
        has_genotypes = hasattr(self.selector, "variants_in_") and self.verdict != "no signal"
        has_findings = self.n_picks or self.significance is not None
        if has_genotypes and has_findings and not any(map(_ANCESTRY.fullmatch, self.covariates)):
            cautions.append(
                "Ancestry may explain the picks, since no covariate is named like a principal"
                " component. Add those with --covariates."
            )
        return cautions
