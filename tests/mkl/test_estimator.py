import pickle
import shutil
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_wine, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import distsel
from distsel import MultipleKernelSVC
from distsel.engine import Job, MemoryPlanError
from distsel.mkl import Kernel, simplemkl_bank
from tests.any_estimator import AnyEstimatorCases

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


class TestAnyEstimator(AnyEstimatorCases):
    estimator = MultipleKernelSVC(feature_groups={"first": range(20), "second": range(15, 60)})
    grid = {"C": [1, 10]}  # noqa: RUF012


@parametrize_with_checks([MultipleKernelSVC()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def problem(n=60, d=4, c=2, seed=0):
    rng = np.random.default_rng(seed)
    X = scale(rng.normal(size=(n, d)))
    signal = X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.5, n)
    return X, signal.argsort().argsort() * c // n


def paper_grams(X):
    """`simplemkl_bank` at unit trace, from scikit-learn's kernel functions."""
    grams = []
    for Z in (X, *X.T[:, :, None]):
        grams += [rbf_kernel(Z, gamma=0.5 / s**2) for s in (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)]
        grams += [Z @ Z.T, (Z @ Z.T + 1) ** 2, (Z @ Z.T + 1) ** 3]
    return np.array([gram / gram.trace() for gram in grams])


def paper_model(d, **options):
    return MultipleKernelSVC(simplemkl_bank(d), **{"C": 100, "normalize": "trace"} | options)


@pytest.mark.parametrize("c", [2, 3])
def test_the_objective_is_that_of_a_convex_solver(c):
    X, y = problem(n=30, d=2, c=c)
    signs = np.where(y == np.arange(c)[:, None], 1, -1)[c == 2 :]
    grams = np.array([block_diag(*(np.outer(s, s) * K for s in signs)) for K in paper_grams(X)])
    # The dual: the unknowns are each alpha / C, and then a bound on every kernel's quadratic term.
    C, balance = 100, np.c_[block_diag(*signs), np.zeros(len(signs))]
    dual = minimize(
        lambda v: v[-1] - v[:-1].sum(),
        np.zeros(signs.size + 1),
        method="SLSQP",
        bounds=[(0, 1)] * signs.size + [(0, None)],
        constraints=[
            {"type": "eq", "fun": lambda v: balance @ v},
            {"type": "ineq", "fun": lambda v: v[-1] - C / 2 * (grams @ v[:-1]) @ v[:-1]},
        ],
        options={"maxiter": 1000, "ftol": 1e-7},
    )
    optimum = -C * dual.fun
    model = paper_model(2, tol=1e-6).fit(X, y)
    assert model.objective_ == pytest.approx(optimum, rel=1e-5)


@settings(max_examples=15)
@given(seed=st.integers(0, 1000), n=st.integers(8, 70), C=st.sampled_from([1, 100, 10_000]))
def test_the_reported_gap_holds_for_kernels_made_elsewhere(seed, n, C):
    X, y = problem(n, 3, seed=seed)
    model = paper_model(3, C=C).fit(X, y)
    weights, grams = model.kernel_weights_, paper_grams(X)
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    beta = np.zeros(n)
    beta[model.support_] = model.dual_coef_[0]
    norms, scores = grams @ beta @ beta, np.tensordot(weights, grams, 1) @ beta + model.intercept_
    primal = weights @ norms / 2 + C * np.maximum(1 - (2 * y - 1) * scores, 0).sum()
    assert 1 - (np.abs(beta).sum() - norms.max() / 2) / primal == pytest.approx(
        model.duality_gap_, abs=1e-3
    )
    assert model.duality_gap_ <= 0.01
    assert_allclose(model.decision_function(X), scores, atol=1e-3)


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (Kernel("linear"), {"kernel": "linear"}),
        (Kernel("rbf", gamma=0.3), {"kernel": "rbf", "gamma": 0.3}),
        (Kernel("poly", gamma=0.1, degree=4), {"kernel": "poly", "gamma": 0.1, "degree": 4}),
        (laplacian_kernel, {"kernel": laplacian_kernel}),
    ],
)
def test_one_kernel_or_two_alike_give_the_plain_svm(kernel, options, copies):
    X, y = problem(100)
    X, shared = X + 0.5, {"C": 2, "class_weight": {0: 1, 1: 3}}
    model = MultipleKernelSVC([kernel] * copies, normalize=None, standardize=False, **shared)
    peer = SVC(coef0=1, tol=1e-9, **shared, **options).fit(X[:70], y[:70])
    scores = model.fit(X[:70], y[:70]).decision_function(X)
    assert_allclose(scores, peer.decision_function(X), atol=2e-4)


@pytest.mark.parametrize("normalize", ["variance", "trace", None])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_kernel_on_a_constant_column_has_no_weight(normalize, standardize):
    X, y = problem()
    X[:, 3] = 7.1
    bank = [Kernel(kind, [j]) for j in (3, 0) for kind in ("linear", "rbf", "poly")]
    model = MultipleKernelSVC(bank, normalize=normalize, standardize=standardize).fit(X, y)
    assert_array_equal(model.kernel_weights_[:3], 0)
    assert np.isfinite(model.decision_function(X)).all()


def test_constant_data_predicts_the_larger_class():
    model = MultipleKernelSVC().fit(np.ones((5, 2)), [0, 1, 1, 1, 0])
    assert_array_equal(model.predict(np.zeros((2, 2))), 1)


def test_groups_tell_which_source_mattered_and_the_rest_is_not_read():
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    frame = pd.DataFrame(np.hstack([problem(200, 3)[0], X * 1e4]), columns=list("abcxy"))
    groups = {"noise": ["a", "b", "c"], "place": ["x", "y"]}
    model = MultipleKernelSVC(feature_groups=groups).fit(frame, y)
    assert model.group_weights_ == pytest.approx({"noise": 0, "place": 1}, abs=0.1)
    model = MultipleKernelSVC(["poly"], feature_groups=groups, C=0.1).fit(frame, y)
    assert model.group_weights_["noise"] == 0
    assert model.score(frame[["y", "x"]], y) > 0.9


def test_the_defaults_work_on_unscaled_data_with_three_classes():
    assert cross_val_score(MultipleKernelSVC(), *load_wine(return_X_y=True)).mean() > 0.97


def test_a_row_alone_scores_as_in_a_large_batch():
    X, y = problem(3000, c=3)
    model = paper_model(4).fit(X[:150], y[:150])
    assert_allclose(model.decision_function(X[2900:2901]), model.decision_function(X)[2900:2901])


def test_kernels_beyond_the_budget_give_the_same_model_within_it():
    X, y = problem(400, 12)
    bank = [*simplemkl_bank(12), Kernel(laplacian_kernel, [0, 1])]
    expected = MultipleKernelSVC(bank).fit(X, y)
    tracemalloc.start()
    with dask.config.set({"distsel.memory-limit": "12MB", "num_workers": 2}):
        model = MultipleKernelSVC(bank).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6
    assert_allclose(model.kernel_weights_, expected.kernel_weights_, atol=1e-6)


@pytest.mark.parametrize("form", ["array", "sparse", "store", "cluster", "tight"])
def test_kernels_on_very_many_columns_are_summed_block_by_block(form, tmp_path, request):
    rng = np.random.default_rng(0)
    y = np.arange(90) % 2
    X = (rng.random((90, 30_000)) < 0.03 + 0.01 * y[:, None] * (np.arange(30_000) < 9000)) * 1.0
    bank = [Kernel("linear"), Kernel("poly", degree=2), Kernel("rbf", slice(300)), Kernel("rbf", 1)]
    given = sparse.csr_array(X) if form == "sparse" else X
    if form in ("store", "cluster", "tight"):
        given = distsel.write_matrix(tmp_path / "X.zarr", X.astype(np.int8))
    if form == "cluster":
        request.getfixturevalue("client")
    # These limits are too low for the store's columns to be held in memory.
    limits = {"store": "16MB", "cluster": "16MB", "tight": "8MB"}
    with dask.config.set({"distsel.memory-limit": limits.get(form)}):
        model = MultipleKernelSVC(bank, tol=0.5).fit(given[:80], y[:80])
    std = X[:80].std(axis=0)
    Z = (X - X[:80].mean(axis=0)) * np.divide(1, std, out=np.zeros_like(std), where=std > 0)
    grams = [
        Z @ Z[:80].T,
        polynomial_kernel(Z, Z[:80], degree=2, gamma=1 / (std > 0).sum()),
        rbf_kernel(Z[:, :300], Z[:80, :300], gamma=1 / (std[:300] > 0).sum()),
        rbf_kernel(Z[:, 1:2], Z[:80, 1:2], gamma=1),
    ]
    sizes = [gram.diagonal().mean() - gram[:80].mean() for gram in grams]
    gram = np.tensordot(model.kernel_weights_ / sizes, grams, 1)
    peer = SVC(kernel="precomputed", C=model.C, tol=1e-9).fit(gram[:80], y[:80])
    assert_allclose(model.decision_function(given), peer.decision_function(gram), atol=1e-5)


@pytest.mark.parametrize("form", ["array", "sparse", "store", "cluster"])
def test_many_new_rows_are_scored_as_by_an_svm(form, tmp_path, request):
    X, y = problem(20_000, 6)
    X[np.abs(X) < 0.5] = 0
    options = {"normalize": None, "standardize": False}
    model = MultipleKernelSVC([Kernel("rbf", slice(4), gamma=0.3)], **options).fit(X[:70], y[:70])
    peer = SVC(C=model.C, gamma=0.3, tol=1e-9).fit(X[:70, :4], y[:70])
    given = sparse.csr_array(X) if form == "sparse" else X
    if form in ("store", "cluster"):
        given = distsel.write_matrix(tmp_path / "X.zarr", X)
    if form == "cluster":
        request.getfixturevalue("client")
    assert_allclose(model.decision_function(given), peer.decision_function(X[:, :4]), atol=2e-4)


def test_a_model_too_large_to_ship_scores_new_rows_on_the_driver(tmp_path, request):
    X, y = np.random.default_rng(0).normal(size=(20, 430_000)), np.arange(20) % 2
    options = {"normalize": None, "standardize": False}
    model = MultipleKernelSVC([Kernel("rbf", gamma=1e-6)], **options).fit(X, y)
    assert X[model.support_].nbytes > 64 * 2**20
    new = 0.9 * X[:4]
    peer = SVC(C=model.C, gamma=1e-6, tol=1e-9).fit(X, y)
    store = distsel.write_matrix(tmp_path / "new.zarr", new)
    with get_task_stream(request.getfixturevalue("client")) as tasks:
        scores = model.decision_function(store)
    assert not tasks.data
    assert_allclose(scores, peer.decision_function(new), atol=2e-4)


@pytest.mark.parametrize("limit", ["1GB", "140kB"])
def test_few_columns_of_a_dask_array_are_computed_once(limit):
    (X, y), calls = problem(d=40), []
    lazy = da.from_array(X).map_blocks(lambda block: calls.append(1) or block, meta=X[:0])
    bank = [Kernel("linear", [1]), Kernel("rbf", [1, 3])]
    with dask.config.set({"distsel.memory-limit": limit, "num_workers": 1}):
        model = MultipleKernelSVC(bank).fit(lazy, y)
    assert len(calls) == 1
    expected = MultipleKernelSVC(bank).fit(X, y).decision_function(X)
    assert_allclose(model.decision_function(X), expected)


def test_bytes_beside_float_covariates_stay_bytes_in_the_model():
    X, y = problem(d=5000)
    calls = np.rint(X[:, 1:]).astype(np.int8)
    joined = distsel.hstack([X[:, :1], distsel.open_matrix(calls, missing=2)])
    model = MultipleKernelSVC(["rbf"], feature_groups={"age": [0], "calls": slice(1, None)})
    whole = np.c_[X[:, 0], np.where(calls == 2, np.nan, calls)]
    expected = model.fit(whole, y).decision_function(whole)
    size_as_floats = len(pickle.dumps(model))
    with dask.config.set({"distsel.memory-limit": "2MB", "num_workers": 1}):
        model.fit(joined, y)
    assert_allclose(model.decision_function(joined), expected, atol=1e-6)
    assert len(pickle.dumps(model)) < size_as_floats / 3


def test_a_users_function_runs_on_the_workers(client):
    X, y = problem()
    model = MultipleKernelSVC([lambda A, B: (A @ B.T + 1) ** 2]).fit(X, y)
    expected = MultipleKernelSVC([Kernel("poly", gamma=1, degree=2)]).fit(X, y)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)


def test_thousands_of_kernels_converge():
    X, y = problem(30, 90)
    model = paper_model(90).fit(X, y)
    assert model.duality_gap_ <= 0.01
    assert np.count_nonzero(model.kernel_weights_) < 60


def test_a_fit_resumes_from_any_round(tmp_path, monkeypatch):
    X, y = problem(c=3)
    folders = []

    def copy_checkpoint(job, progress):
        folders.append(shutil.copytree(tmp_path / "run", tmp_path / str(len(folders))))

    with monkeypatch.context() as patch:
        patch.setattr(Job, "report", copy_checkpoint)
        expected = paper_model(4, checkpoint_dir=tmp_path / "run").fit(X, y)
    assert len(folders) > 3
    for folder in folders:
        model = paper_model(4, checkpoint_dir=folder).fit(X, y)
        assert model.n_iter_ == expected.n_iter_
        assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)
    with pytest.raises(ValueError, match="setting kernels"):
        paper_model(3, checkpoint_dir=folders[0]).fit(X, y)


def test_stopping_early_warns():
    with pytest.warns(ConvergenceWarning, match="after 2 SVM solves"):
        model = paper_model(4, max_iter=2).fit(*problem())
    assert model.duality_gap_ > 0.01


def test_too_many_rows_are_refused_with_a_number_that_fits():
    X, y = problem(500)
    with dask.config.set({"distsel.memory-limit": 16 * 300**2}):
        with pytest.raises(MemoryPlanError, match=r"needs 3\.81 MiB.*at most 300 rows"):
            MultipleKernelSVC().fit(X, y)
        assert MultipleKernelSVC().fit(X[:300], y[:300]).score(X, y) > 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernels": []}, "must not be empty"),
        ({"kernels": ["sigmoid"]}, "kind is one of"),
        ({"kernels": [Kernel("rbf", [4])]}, "Kernel 0: There is no feature 4: the matrix has 4"),
        ({"feature_groups": {"genes": ["TP53"]}}, "Group 'genes': .* no feature named 'TP53'"),
        ({"feature_groups": {"genes": []}}, "Group 'genes' has no columns"),
        ({"feature_groups": {"genes": [0.5]}}, "must be names, positions"),
        ({"feature_groups": {"a": [0]}, "kernels": [Kernel("rbf", [1])]}, "has no effect"),
        ({"kernels": [lambda A, B: A]}, "gave shape"),
        ({"kernels": ["rbf", lambda A, B: np.nan * A @ B.T]}, "Kernel 1 .* not finite"),
        ({"kernels": [Kernel("poly", gamma=9, degree=50)]}, "Kernel 0 .* not finite"),
        ({"kernels": [lambda A, B: 1 - rbf_kernel(A, B)]}, "not positive semi-definite"),
    ],
)
def test_bad_kernels_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        MultipleKernelSVC(**options).fit(*problem())


@pytest.mark.parametrize("bad", [{"gamma": 0}, {"bandwidth": -1}, {"degree": 1.5}, {"coef0": -1}])
def test_bad_kernel_parameters_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Kernel("poly", **bad)


@pytest.mark.parametrize(("n", "signal", "noise"), [(100, 10, 100), (100, 10, 1000), (300, 5, 5)])
def test_a_source_of_noise_wins_no_weight_by_memorising(n, signal, noise):
    groups = {"signal": range(signal), "noise": range(signal, signal + noise)}
    for rng in map(np.random.default_rng, range(10)):
        X = rng.normal(size=(n, signal + noise))
        y = X[:, :signal].sum(axis=1) / np.sqrt(signal) + 0.5 * rng.normal(size=n) > 0
        model = MultipleKernelSVC(feature_groups=groups).fit(X, y)
        assert model.group_weights_["noise"] <= (0 if noise > 5 else 0.3)
        assert model.kernel_weights_.sum() == pytest.approx(1)


def test_a_source_that_helps_only_beside_another_is_admitted_and_a_resumed_fit_keeps_it(tmp_path):
    rng = np.random.default_rng(0)
    y, drift = np.arange(200) % 2, np.repeat(rng.normal(size=(100, 1)), 2, axis=0)
    X = np.c_[y + drift[:, 0], drift + rng.normal(size=(200, 60))]
    groups = {"measured": [0], "drift": range(1, 61)}
    model = MultipleKernelSVC(feature_groups=groups, checkpoint_dir=tmp_path).fit(X, y)
    assert model.group_weights_["drift"] > 0.1
    assert model.score(X, y) > 0.97
    assert_array_equal(clone(model).fit(X, y).kernel_weights_, model.kernel_weights_)


def test_sources_with_no_signal_still_get_weights_that_add_up():
    X, y = np.repeat(np.eye(10), 2, axis=0), np.arange(20) % 2
    model = MultipleKernelSVC(feature_groups={"a": range(5), "b": range(5, 10)}).fit(X, y)
    assert sum(model.group_weights_.values()) == pytest.approx(1)
    assert np.isfinite(model.decision_function(X)).all()
