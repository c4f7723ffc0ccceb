import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import ForwardSVMSelector, ForwardSVMSelectorCV, StabilitySelector, open_matrix
from distsel.data import SparseColumn
from distsel.svm._design import SparseDesign, make_design


@given(seed=st.integers(0, 999), resampled=st.booleans(), limit=st.sampled_from([2.5, np.inf]))
def test_a_sparse_design_acts_as_the_z_scores_times_the_targets(seed, resampled, limit):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 300)) * (rng.random((40, 300)) < 0.02)
    X[0], X[1] = 1e6 + rng.normal(size=300), 0
    X[2, rng.integers(300, size=3)] = np.nan
    columns = [X[0], *(SparseColumn(300, x.nonzero()[0], x[x != 0]) for x in X[1:])]
    samples = rng.integers(300, size=200) if resampled else None
    X = np.ma.masked_invalid(X[:, samples] if resampled else X)
    weights, targets = rng.random((2, X.shape[1])) + 0.1

    design, (mean, std) = make_design(columns, samples, weights, targets, np.full(40, limit), float)

    expected_mean = np.ma.average(X, axis=1, weights=weights).data
    centred = (X - expected_mean[:, None]).filled(0)
    expected_std = np.sqrt(np.average(centred**2, axis=1, weights=weights))
    z = centred / np.where(expected_std > 0, expected_std, 1)[:, None]
    A = np.vstack([targets, z.clip(-limit, limit) * targets])
    on_rows, on_samples = rng.normal(size=(3, 41)), rng.normal(size=(3, len(targets)))
    mask = on_samples[0] > 0
    assert isinstance(design, SparseDesign)
    assert_allclose([mean, std], [expected_mean, expected_std], atol=1e-8)
    assert_allclose(design.dense(), A, atol=1e-7)
    assert_allclose(design.combine(on_rows), on_rows @ A, atol=1e-6)
    assert_allclose(design.correlate(on_samples), on_samples @ A.T, atol=1e-6)
    assert_allclose(design.gram(mask), A[:, mask] @ A[:, mask].T, atol=1e-6)
    assert_allclose(design.take([0, 5, 9]).gram(), A[[0, 5, 9]] @ A[[0, 5, 9]].T, atol=1e-6)


def long_counts(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=6000)
    rates = np.full((n_classes, 250), 0.02)
    rates[:, :12] *= rng.uniform(0.2, 4, (n_classes, 12))
    return rng.poisson(rates[y]).astype(np.int16), y


@pytest.mark.parametrize(
    ("selector", "n_classes"),
    [
        (ForwardSVMSelector(15), 2),
        (ForwardSVMSelector(8, forced=[100]), 4),
        (ForwardSVMSelector(8, strategy="shrink"), 2),
        (ForwardSVMSelector(3, feature_groups=np.arange(250) // 2), 2),
        (ForwardSVMSelectorCV(6, cv=3), 2),
        (StabilitySelector(4, n_resamples=6), 2),
    ],
)
def test_long_sparse_columns_give_the_dense_picks(selector, n_classes):
    X, y = long_counts(n_classes)
    X[::50, 3] = -1
    dense = vars(selector.fit(open_matrix(X, missing=-1), y)).copy()
    selector.fit(open_matrix(sparse.csr_array(X), missing=-1), y)
    assert_array_equal(selector.selected_, dense["selected_"])
    if "classifier_" in dense:
        assert_allclose(selector.classifier_.weights, dense["classifier_"].weights, atol=1e-7)
        assert_allclose(selector.classifier_.intercept, dense["classifier_"].intercept, atol=1e-7)


def test_infinity_in_a_long_sparse_forced_column_is_placed():
    X, y = long_counts(2)
    X = X.astype(float)
    X[4321, 7] = np.inf
    with pytest.raises(ValueError, match="row 4321, column 7"):
        ForwardSVMSelector(2, forced=[7]).fit(sparse.csr_array(X), y)
