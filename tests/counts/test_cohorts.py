"""New samples, with other genes than the training data, or with the model's alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from distsel import (
    ForwardLogisticSelector,
    ForwardLogisticSelectorCV,
    ForwardRegressionSelector,
    ForwardRegressionSelectorCV,
    ForwardSurvivalSelectorCV,
    ForwardSVMSelector,
    load_model,
    open_matrix,
    save_model,
)
from distsel.report import fill_absent
from tests.counts.libraries import by_totals, cells, sequence

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def saved(model, folder):
    save_model(model, folder / "model.distsel")
    return load_model(folder / "model.distsel")


@pytest.mark.parametrize("simulate", [cells, sequence])
def test_genes_may_be_reordered_added_or_absent(simulate, tmp_path):
    (X, y), (new, _) = simulate(fold=2), simulate(fold=2, seed=1)
    fitted = ForwardSVMSelector(4, counts=True).fit(X, y)
    model, expected = saved(fitted, tmp_path), fitted.decision_function(new)
    assert_allclose(
        model.decision_function(new.iloc[:, ::-1].assign(extra=1e6 + 0.5)), expected, atol=1e-5
    )
    assert_allclose(model.decision_function(open_matrix(new, counts=False)), expected, atol=1e-5)
    absent = new.columns[100:170].difference(model.get_feature_names_out())
    with pytest.warns(UserWarning, match="lacks genes") if simulate is cells else np.errstate():
        errors = model.decision_function(new.drop(columns=absent)) - expected
    assert abs(errors.mean()) < 0.02
    assert errors.std() < 0.1 * expected.std()


def test_columns_that_are_labelled_by_numbers_are_matched_too():
    X, y = cells(fold=2)
    X.columns = 1000 + np.arange(300)
    model = ForwardSVMSelector(4, counts=True).fit(X, y)
    assert_allclose(model.decision_function(X.iloc[:, ::-1]), model.decision_function(X), atol=1e-6)
    expected = model.decision_function(model.transform(X))
    assert_allclose(model.decision_function(X.iloc[:, model.selected_[::-1]]), expected, atol=1e-6)


def test_a_cohort_that_is_normalised_already_must_say_so():
    X, y = cells(fold=2)
    model = ForwardSVMSelector(4, counts=True).fit(X, y)
    with pytest.raises(ValueError, match="counts=False"):
        model.predict(by_totals(X))
    given = open_matrix(by_totals(X), counts=False)
    assert_allclose(model.decision_function(given), model.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("simulate", [cells, sequence])
def test_a_panel_alone_is_divided_by_its_own_total(simulate, tmp_path):
    (X, y), (new, _) = simulate(fold=2), simulate(fold=2, seed=1)
    model = saved(ForwardRegressionSelector(10, ridge=1, counts=True).fit(X, y), tmp_path)
    panel = model.get_feature_names_out()
    plain = ForwardRegressionSelector(10, ridge=1).fit(by_totals(X[panel]), y)
    expected = plain.predict(by_totals(new[panel], X[panel]))
    for given in (
        7 * new[panel[::-1]],
        new[[*panel, *new.columns.difference(panel)[:8]]],
        new[panel].reindex(columns=X.columns),
        new[panel].reindex(columns=X.columns, fill_value=0).to_numpy(),
        model.transform(new),
        fill_absent(model, new[panel]),
    ):
        assert_allclose(model.predict(given), expected, atol=1e-4)
    assert_allclose(model.panel_model_.predict(new), expected, atol=1e-4)
    assert np.corrcoef(model.predict(fill_absent(model, new[panel[:-1]])), expected)[0, 1] > 0.9


def test_one_gene_is_no_panel():
    X, y = cells(fold=3)
    model = ForwardLogisticSelector(1, counts=True).fit(X, y)
    assert model.panel_model_ is None
    with pytest.raises(ValueError, match="Give all genes"):
        model.predict(X.iloc[:, model.selected_])


def test_the_panels_score_is_that_of_panels_which_never_saw_the_test_rows():
    X, y = cells(fold=2)
    folds = list(StratifiedKFold(3).split(X, y))
    model = ForwardRegressionSelectorCV(3, cv=folds, ridge=1, counts=True).fit(X, y)
    scores = []
    for (train, test), picks in zip(folds, model.fold_selected_, strict=True):
        panel = by_totals(X.iloc[:, picks]).fillna(0)
        fold = ForwardRegressionSelector(3, ridge=1).fit(panel.iloc[train], y[train])
        scores.append(fold.score(panel.iloc[test], y[test]))
    assert model.panel_score_ == pytest.approx(np.mean(scores), abs=0.005)
    assert model.panel_score_ < model.cv_score_


@pytest.mark.parametrize(
    "selector",
    [
        ForwardLogisticSelectorCV(12),
        ForwardLogisticSelector(12),
        ForwardSVMSelector(12, probability=True),
    ],
)
def test_a_panels_probabilities_hold_on_new_samples(selector, tmp_path):
    (X, y), (new, truth) = cells(400, fold=1.8), cells(2000, fold=1.8, seed=1)
    model = saved(clone(selector).set_params(counts=True).fit(X, y), tmp_path)
    chances = model.predict_proba(new[model.get_feature_names_out()])
    right = (chances.argmax(axis=1) == truth).mean()
    assert chances.max(axis=1).mean() == pytest.approx(right, abs=0.06)


def test_a_panel_has_survival_curves_of_its_own(tmp_path):
    X, y = sequence(200, fold=3)
    time = np.random.default_rng(0).exponential(np.where(y, 0.2, 1))
    outcome = pd.DataFrame({"event": time < 2, "time": time.clip(max=2)}, X.index)
    model = saved(
        ForwardSurvivalSelectorCV(8, forced=["G0", "G9"], counts=True).fit(X, outcome), tmp_path
    )
    curves = model.predict_survival(X[model.get_feature_names_out()], [0.3])
    assert_allclose(curves, model.panel_model_.predict_survival(X, [0.3]))
    assert curves.mean() == pytest.approx((time > 0.3).mean(), abs=0.05)
    assert model.panel_score_ > 0.6


@pytest.mark.parametrize("simulate", [cells, sequence])
@pytest.mark.parametrize("step", [3, 50])
def test_genes_that_were_filled_in_with_zeros_are_absent(simulate, step):
    (X, y), (new, _) = simulate(fold=2), simulate(fold=2, seed=1)
    model = ForwardSVMSelector(4, counts=True).fit(X, y)
    assay = new[new.columns[::step].union(model.get_feature_names_out())]
    padded = assay.reindex(columns=X.columns, fill_value=0)
    assert_allclose(model.decision_function(padded), model.decision_function(assay), atol=1e-6)


def test_a_shallow_cell_alone_is_not_taken_for_a_panel():
    (X, y), (new, _) = cells(fold=2), cells(30, deeper=0.3, seed=1)
    model = ForwardSVMSelector(4, counts=True).fit(X, y)
    alone = [model.decision_function(new.iloc[[i]])[0] for i in range(30)]
    assert_allclose(alone, model.decision_function(new), atol=1e-6)


def test_an_unnamed_panel_in_the_order_of_the_picks_is_refused():
    X, y = cells(fold=2)
    model = ForwardSVMSelector(10, counts=True).fit(X := X.to_numpy(), y)
    with pytest.raises(ValueError, match="order of selected_"):
        model.predict(X[:, model.selected_])
    cases = X[y == 1]
    assert_allclose(model.predict(model.transform(cases)), model.panel_model_.predict(cases))


def test_an_unnamed_panel_of_equal_abundances_is_not_taken_in_silence():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    means = np.full((400, 100), 50.0)
    means[:, :6] += np.outer(y - 0.5, [4, -6, 8, -10, 12, -14])
    X, new = rng.poisson(means), rng.poisson(means)
    model = ForwardSVMSelector(6, counts=True).fit(X, y)
    with pytest.warns(UserWarning, match="order of selected_") as caught:
        model.predict(new[:, model.selected_])
    assert caught[0].filename == __file__
    model.predict(model.transform(X))


@pytest.mark.parametrize("simulate", [cells, sequence])
def test_zeros_in_a_third_of_the_genes_do_not_lower_the_depth(simulate, tmp_path):
    (X, y), (new, _) = simulate(fold=2), simulate(fold=2, seed=1)
    model = saved(ForwardSVMSelector(4, counts=True).fit(X, y), tmp_path)
    assay = new.drop(columns=new.columns[::3].difference(model.get_feature_names_out()))
    padded = assay.reindex(columns=X.columns, fill_value=0)
    with pytest.warns(UserWarning, match="only zeros") if simulate is cells else np.errstate():
        assert_allclose(model.decision_function(padded), model.decision_function(assay), atol=0.01)


def test_the_markers_of_an_absent_type_are_no_padding():
    X, y = cells(fold=2)
    X.iloc[:, -10:] = np.outer(y, np.full(10, 30))
    model = ForwardSVMSelector(1, forced=["G0"], counts=True).fit(X, y)
    expected = model.decision_function(X)[y == 0]
    assert_allclose(model.decision_function(X[y == 0]), expected, atol=1e-6)
