"""A fit on counts is the fit on the matrix that was normalised beforehand."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import distsel
from distsel import (
    FDRSelector,
    FisherDiscriminant,
    ForwardLogisticSelector,
    ForwardRegressionSelector,
    ForwardSVMSelector,
    hstack,
    open_matrix,
    write_matrix,
)
from distsel.evidence import signal_test
from tests.counts.libraries import by_ratios, by_totals, cells, sequence

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
KINDS = [(cells, by_totals, "totals"), (sequence, by_ratios, "ratios")]


@pytest.mark.parametrize(("simulate", "formula", "method"), KINDS)
@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, sparse.csc_matrix])
def test_picks_and_predictions_follow_the_formula(simulate, formula, method, hold, small_blocks):
    (X, y), (new, _) = simulate(deeper=2, fold=2), simulate(seed=1)
    model = ForwardLogisticSelector(6, counts=True).fit(held := hold(X.to_numpy()), y)
    plain = ForwardLogisticSelector(6).fit(formula(X).to_numpy(), y)
    assert model.normalization_.method == method
    assert_array_equal(model.selected_, plain.selected_)
    expected = plain.predict_proba(formula(new, X).to_numpy())
    assert_allclose(model.predict_proba(hold(new.to_numpy())), expected, atol=1e-4)
    assert_allclose(model.predict_proba(new.to_numpy()[:1]), expected[:1], atol=1e-4)
    assert (model.transform(held) != held[:, np.sort(model.selected_)]).sum() == 0


def test_a_large_matrix_is_normalised_alike():
    X, y = cells(fold=2)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((200, 10**6), dtype=int)], "csr")
    model, plain = ForwardSVMSelector(4, counts=True).fit(wide, y), ForwardSVMSelector(4)
    expected = plain.fit(by_totals(X), y).decision_function(by_totals(X))
    assert_allclose(model.decision_function(wide), expected, atol=1e-4)


def test_stand_ins_are_correlated_once_depth_is_taken_out():
    X, y = sequence(deeper=4, fold=2)
    table = ForwardSVMSelector(2, counts=True).fit(X, y).find_stand_ins(X)
    correlations = by_ratios(X).corr()
    expected = [correlations[a][b] for a, b in zip(table.feature, table.stand_in, strict=True)]
    assert_allclose(table.correlation, expected, atol=1e-5)


def test_workers_normalise_a_store_that_remembers(client, tmp_path):
    X, y = cells(deeper=2, fold=2)
    given = open_matrix(sparse.csr_array(X), counts=True)
    store = write_matrix(tmp_path / "cells.zarr", hstack([given, y[:, None] + 0.5]))
    assert_array_equal(store.counts, np.arange(301) < 300)
    assert_array_equal(store.to_numpy()[:, :300], X)
    model = ForwardSVMSelector(5).fit(store[20:, :300], y[20:])
    assert_array_equal(
        model.selected_, ForwardSVMSelector(5).fit(by_totals(X[20:]), y[20:]).selected_
    )


@pytest.mark.parametrize(("simulate", "formula", "method"), KINDS)
@pytest.mark.parametrize("join", [hstack, lambda parts: pd.concat(parts, axis=1)])
def test_a_forced_gene_is_part_of_a_total_and_a_covariate_is_not(simulate, formula, method, join):
    (X, y), rng = simulate(deeper=1.5, fold=2), np.random.default_rng(5)
    about = {"age": rng.integers(30, 80, len(y)), "sex": rng.integers(0, 2, len(y))}
    about = pd.DataFrame(about | {"PC1": rng.normal(size=len(y))}, X.index)
    forced = [X.sum().idxmax(), "G1", *about]
    model = ForwardLogisticSelector(3, forced=forced, counts=True).fit(join([about, X]), y)
    ready = about.join(formula(X))
    plain = ForwardLogisticSelector(3, forced=forced).fit(ready, y)
    assert_allclose(model.predict_proba(X.join(about)), plain.predict_proba(ready), atol=1e-4)


def test_what_is_joined_to_counts_is_left_alone_though_it_is_not_forced():
    X, y = cells(fold=2)
    calls = np.random.default_rng(1).integers(0, 3, (len(y), 400))
    calls = pd.DataFrame(calls, X.index).add_prefix("rs")
    for genes, counts in (open_matrix(X, counts=True), "auto"), (X, True):
        model = ForwardSVMSelector(8, counts=counts).fit(hstack([calls, genes]), y)
        assert_allclose(
            model.coef_, ForwardSVMSelector(8).fit(calls.join(by_totals(X)), y).coef_, atol=1e-4
        )


@pytest.mark.parametrize("simulate", [cells, sequence])
def test_a_weight_repeats_or_drops_a_row(simulate):
    X, y = simulate(fold=2)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    rows = np.repeat(np.arange(len(y)), weights)
    weighted = ForwardSVMSelector(3, counts=True).fit(X, y, weights).normalization_
    repeated = ForwardSVMSelector(3, counts=True).fit(X.to_numpy()[rows], y[rows]).normalization_
    assert_allclose(weighted.expected, repeated.expected)


def test_a_few_abundant_genes_do_not_make_the_others_differ_in_bulk():
    X, y = sequence(genes=500)
    top = X.sum().nlargest(20).index
    X.loc[y == 1, top] *= 4
    model = ForwardSVMSelector(20, counts=True).fit(X, y)
    assert set(model.get_feature_names_out()) == set(top)


@pytest.mark.parametrize("simulate", [cells, sequence])
def test_depth_alone_is_no_signal(simulate):
    runs = [simulate(deeper=(1.6, 3)[seed % 2], seed=seed) for seed in range(20)]
    assert sum(signal_test(*run, counts=True) <= 0.05 for run in runs) <= 3
    assert signal_test(*runs[0], counts=False) <= 0.05
    found = FDRSelector(counts=True).fit(*simulate(deeper=1.3, fold=3))
    assert 0 < len(found.selected_) == len(found.weights_)
    assert set(found.selected_[:2]) < set(range(5))
    assert (found.weights_[:2] > 0).all()


@pytest.mark.parametrize(("simulate", "formula", "method"), KINDS)
def test_an_empty_sample_stays_zero(simulate, formula, method):
    X, y = simulate(fold=2)
    X.iloc[7] = 0
    model = ForwardRegressionSelector(4, counts=True).fit(X, y)
    assert model.normalization_.method == method
    ready = formula(X.drop("S7")).reindex(X.index, fill_value=0)
    assert_allclose(
        model.predict(X), ForwardRegressionSelector(4).fit(ready, y).predict(ready), atol=1e-4
    )
    assert_allclose(model.predict(X[7:8]), model.intercept_, atol=1e-6)
    assert signal_test(X, y, counts=True) <= 0.05


def test_a_missing_count_does_not_lower_the_depth():
    X, y = cells(fold=3)
    model, gaps = ForwardSVMSelector(3, counts=True).fit(X, y), X.astype(float)
    gaps.loc[::2, X.iloc[:, 5:].sum().nlargest(5).index] = np.nan
    assert abs((model.decision_function(gaps) - model.decision_function(X))[::2].mean()) < 0.02
    coded = open_matrix(gaps.fillna(-1).astype(int), missing=-1)
    assert_allclose(*(model.fit(each, y).decision_function(each) for each in (gaps, coded)))


@pytest.mark.parametrize("value", [-1, 2.5, np.inf])
@pytest.mark.parametrize("hold", [np.array, sparse.csr_array, sparse.csc_array])
def test_what_is_no_count_is_refused_with_its_place(value, hold, small_blocks):
    X, y = cells()
    model, values = ForwardSVMSelector(3, counts=True).fit(X.to_numpy(), y), np.array(X, float)
    values[150, 211] = value
    for call in (model.predict, lambda bad: model.fit(bad, y)):
        with pytest.raises(ValueError, match=f"row 150 has {value:g} for column 211"):
            call(hold(values))


def test_an_anndata_is_normalised_only_if_it_holds_counts(tmp_path):
    X, y = cells(deeper=2, fold=2)
    data = anndata.AnnData(by_totals(X), layers={"raw": sparse.csr_matrix(X, dtype=np.float32)})
    data.layers["calls"] = X.clip(upper=2).to_numpy()
    data.obs_names, data.var_names = (pd.Index(names, object) for names in X.axes)
    data.write_h5ad(path := tmp_path / "cells.h5ad")
    expected = ForwardSVMSelector(5).fit(data, y)
    assert expected.normalization_ is None
    for source in (data, path):
        assert open_matrix(source).counts is open_matrix(source, array="calls").counts is None
        model = ForwardSVMSelector(5).fit(raw := open_matrix(source, array="raw"), y)
        assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert ForwardSVMSelector(5).fit(anndata.AnnData(X), y).normalization_ is not None
    assert ForwardSVMSelector(5, counts=False).fit(raw, y).normalization_ is None
    plain = FisherDiscriminant().fit(data, y).decision_function(data)
    assert_allclose(FisherDiscriminant().fit(raw, y).decision_function(raw), plain, atol=1e-2)


@pytest.mark.parametrize("simulate", [cells, sequence])
def test_a_bare_table_warns_only_if_its_totals_follow_the_outcome(simulate):
    with pytest.warns(distsel.CountsWarning, match="counts=True") as caught:
        model = ForwardSVMSelector(2).fit(*simulate(deeper=1.6))
    assert model.normalization_ is None
    assert caught[0].filename == __file__
    ForwardSVMSelector(2, counts=False).fit(*simulate(deeper=1.6))
    ForwardSVMSelector(2).fit(*simulate())


def test_other_whole_numbers_are_not_asked_about():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    chances = np.broadcast_to((0.2 + 0.2 * y)[:, None], (200, 300))
    calls, bits = rng.binomial(2, chances), rng.binomial(1, chances)
    ratings, pixels = 1 + rng.binomial(4, chances), rng.normal(size=(200, 300)).cumsum(axis=1)
    pixels = (100 + 40 * y[:, None] + 2 * pixels).clip(0, 255).astype(np.uint8)
    for X in (calls, bits, bits == 1, ratings, pixels):
        assert ForwardSVMSelector(2).fit(X, y).normalization_ is None
    for X in (calls, bits):
        with pytest.raises(ValueError, match="genotypes or binary"):
            ForwardSVMSelector(2, counts=True).fit(X, y)


def test_intensities_and_logarithms_are_not_taken_for_estimated_counts():
    X, y = sequence(level=2, deeper=1.6)
    bright = (X + 0.3) * np.random.default_rng(0).lognormal(0, 0.1, X.shape)
    for values in (bright.round(1), bright.clip(lower=5), X * 0.0937, np.log2(1 + X)):
        assert ForwardSVMSelector(2).fit(values, y).normalization_ is None
