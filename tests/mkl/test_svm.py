import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from distsel._kernels import fit_svm


def problem(seed, n, d=3):
    rng = np.random.default_rng(seed)
    signs = np.where(np.arange(n) % 3 == 0, 1.0, -1.0)
    return rng.normal(size=(n, d)) + signs[:, None] / 2, signs, rng.uniform(0.5, 2, n)


@given(
    seed=st.integers(0, 10**6),
    n=st.integers(2, 120),
    C=st.sampled_from([1e-3, 1.0, 1e3]),
    linear=st.booleans(),
    repeats=st.booleans(),
)
def test_primal_and_dual_objectives_meet_from_any_start(seed, n, C, linear, repeats):
    # No estimator lets its user choose where the solver starts.
    X, signs, weights = problem(seed, n)
    X = X.round() if repeats else X
    gram, costs = X @ X.T if linear else rbf_kernel(X), C * weights
    for start in (None, fit_svm(np.eye(n), signs, costs)[0]):
        dual, intercept = fit_svm(gram, signs, costs, start)
        assert ((signs * dual >= 0) & (signs * dual <= costs)).all()
        assert abs(dual.sum()) < 1e-9 * C
        norm, margins = dual @ gram @ dual, signs * (gram @ dual + intercept)
        primal = norm / 2 + costs @ np.maximum(1 - margins, 0)
        assert_allclose(primal, signs @ dual - norm / 2, rtol=1e-6, atol=1e-7 * C)
