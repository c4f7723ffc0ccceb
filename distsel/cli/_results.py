"""An analysis on the terminal, as JSON, and as a folder of files."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from distsel.cli._destination import MODEL_FILE
from distsel.cli._output import command_line, print_table, say, shown, write_csv, write_text
from distsel.cli._predictions import of_classes, of_numbers, of_survival, sample_names

if TYPE_CHECKING:
    from distsel.report import Analysis, Performance

_NAMES_IN_A_CELL = 3
_EFFECTS = ("odds_ratio", "hazard_ratio", "rate_ratio", "effect")
# A terminal is too narrow for these.
_ONLY_IN_FILES = ("weight_for", "marks", "odds_of", "per", *_EFFECTS)
_JSON_NAMES = {"feature": "features", "column": "indices", "weight": "weights"}
_JSON_NAMES |= {name: f"{name}s" for name in ("direction", *_EFFECTS)}
_JSON_NAMES |= {name: f"{name}s" for name in ("p_value", "q_value", "credible_set")}


def say_performance(performance: Performance, how: str) -> None:
    accuracy = performance.accuracy
    chance = accuracy.show(performance.validation.chance)
    say(f"{how} {accuracy.name}: {accuracy}. Chance is {chance}.")
    for heading, fact in performance.facts().items():
        say(f"{heading}: {fact}.")


def say_findings(analysis: Analysis) -> None:
    say(analysis.describe_model())
    if analysis.performance:
        say_performance(analysis.performance, "Cross-validated")
    if accuracy := analysis.panel_accuracy:
        say(f"With only the chosen genes measured, {accuracy.name}: {accuracy}.")
    if analysis.verdict:
        test = f" (test for any signal: {analysis.describe_p_value()})" if analysis.p_value else ""
        say(f"{analysis.headline()}{test}.")
    for caution in analysis.cautions():
        say(caution)
    if shortcuts := analysis.shortcuts():
        say(" ".join(["The study is large, so some checks were scaled down.", *shortcuts]))


def print_features(analysis: Analysis) -> None:
    left_out = [*_ONLY_IN_FILES, "pooled_stability", "stable_with"]
    if analysis.discoveries:
        left_out.append("stand_ins")
    if analysis.is_scaled_down:
        left_out.append("stable")
    print_table(*_features_table(analysis.picks(), left_out, _NAMES_IN_A_CELL))


def write_results(
    analysis: Analysis, about: dict[str, Any], out: str, overwrite: bool, storage: Any
) -> None:
    from distsel.io import atomic_output
    from distsel.model_files import save_model
    from distsel.report import has_score, render_report, score_files

    known = {heading: value for heading, value in about.items() if value}
    page = render_report(analysis, known, command_line())
    verdict = {"verdict": analysis.verdict} if analysis.verdict else {}
    tables = {"features.csv": _features_table([pick | verdict for pick in analysis.picks()])}
    if analysis.performance:
        tables["held_out.csv"] = _held_out_table(analysis.performance, analysis.matrix)
    if (markers := analysis.markers) is not None:
        tables["markers.csv"] = list(markers.columns), markers.to_numpy(object).tolist()
    scores = score_files(analysis.selector) if has_score(analysis.selector) else {}
    with atomic_output(out, overwrite=overwrite, storage_options=storage) as draft:
        save_model(analysis.selector, f"{draft}/{MODEL_FILE}", storage_options=storage)
        for name, table in tables.items():
            write_csv(f"{draft}/{name}", *table, storage)
        for name, text in (scores | {"report.html": page}).items():
            write_text(f"{draft}/{name}", text, storage)
    say(f"Wrote {', '.join([*tables, *scores])}, {MODEL_FILE} and report.html to {shown(out)}.")
    if scores and not analysis.n_picks:
        say("The score has no variant.")
    elif not scores and analysis.matrix.variants is not None:
        say("There is no score.tsv, since there is no linear model.")


def _features_table(
    picks: list[dict[str, Any]], left_out: Collection[str] = (), most: int | None = None
) -> tuple[list[str], Any]:
    def cell(name: str, value: Any) -> Any:
        if name == "stand_ins":
            return "; ".join(f"{feature} ({r:.2f})" for feature, r in value[:most])
        if name == "credible_set":
            return "; ".join(value[:most] + ["..."] * (len(value[:most]) < len(value)))
        return "" if value is None else value

    headers = [
        name for name in (picks[0] if picks else ["rank", "feature"]) if name not in left_out
    ]
    return headers, [[cell(name, pick[name]) for name in headers] for pick in picks]


def _held_out_table(performance: Performance, matrix: Any) -> tuple[list[str], Any]:
    held, outcome = performance.predictions, performance.outcome
    labels = matrix.labels[held.rows]
    observed = {"observed": labels}
    if performance.classes:
        classes, predicted = outcome.classes, outcome.classes[held.codes]
        answers = of_classes(
            classes, performance.positive, predicted, held.scores, held.probabilities
        )
    elif labels.dtype.names:
        answers = of_survival(held.scores)
        observed = {"time": labels["time"], "event": labels["event"].astype(int)}
    else:
        answers = of_numbers(held.scores)
    return answers.table(sample=sample_names(matrix)[held.rows], fold=held.folds + 1, **observed)


def analysis_as_json(analysis: Analysis) -> dict[str, Any]:
    selector, picks = analysis.selector, analysis.picks()[len(analysis.covariates) :]
    empty = ["feature", "column", "weight"]
    if analysis.discoveries is not None:
        empty += ["p_value", "q_value", "credible_set"]
    # Without picks, the covariates' rows tell which lists a script may look for.
    fields = dict.fromkeys([*next(iter(analysis.features), ()), *([] if picks else empty)])
    fields.pop("rank", None)
    result = {_JSON_NAMES.get(field, field): [pick[field] for pick in picks] for field in fields}
    accuracy, classes = analysis.accuracy, getattr(selector, "classes_", None)
    optional = {
        "model": analysis.model,
        "passes": (analysis.discoveries or selector).n_passes_,
        "classes": classes,
        "positive": None if analysis.positive is None else selector.classes_[analysis.positive],
        "covariates": analysis.covariates or None,
        "fdr": analysis.discoveries and analysis.discoveries.fdr,
        "verdict": analysis.verdict,
        "signal": analysis.found_signal,
        "p_value": analysis.p_value,
        "accuracy": accuracy and accuracy.value,
        "accuracy_interval": accuracy and [accuracy.low, accuracy.high],
        "counts": selector.normalization_ and selector.normalization_.method,
        "panel_accuracy": analysis.panel_accuracy and analysis.panel_accuracy.value,
        "cautions": analysis.cautions(),
        "shortcuts": analysis.shortcuts() or None,
    }
    measures = analysis.performance.as_json() if analysis.performance else {}
    return (
        result | {name: value for name, value in optional.items() if value is not None} | measures
    )
