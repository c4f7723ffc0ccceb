import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import ForwardSVMSelector, ForwardSVMSelectorCV, StabilitySelector, open_matrix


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
    if "model_" in dense:
        assert_allclose(selector.model_.weights, dense["model_"].weights, atol=1e-7)
        assert_allclose(selector.model_.intercept, dense["model_"].intercept, atol=1e-7)


def test_infinity_in_a_long_sparse_forced_column_is_placed():
    X, y = long_counts(2)
    X = X.astype(float)
    X[4321, 7] = np.inf
    with pytest.raises(ValueError, match="row 4321, column 7"):
        ForwardSVMSelector(2, forced=[7]).fit(sparse.csr_array(X), y)
