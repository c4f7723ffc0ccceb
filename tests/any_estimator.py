"""What every estimator must do. A test module subclasses one of the two classes of cases."""

import pickle
import warnings

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import distsel

SEVERAL_POOLS = 200


def counts(n=80, d=60, seed=0):
    """Small counts, exact in every dtype, of which columns 3, 17 and 41 tell the class."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = rng.poisson(1.0, (n, d))
    X[:, [3, 17, 41]] += y[:, None] * rng.integers(0, 5, (n, 3))
    return X.astype(float), y


def _zarr(X, folder, **options):
    array = zarr.create_array(folder / "X.zarr", shape=X.shape, dtype=X.dtype, **options)
    array[:] = X
    return array


def _read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def _memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _unknown_sizes(X, _):
    return da.from_array(X, chunks=(25, 7))[da.ones(len(X), dtype=bool, chunks=25)]


def _transposed(X, folder):
    _zarr(X.T, folder, chunks=(9, 50))
    return distsel.open_matrix(folder / "X.zarr", features_in_rows=True)


FORMS = {
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": _read_only,
    "memory-mapped": _memory_mapped,
    "big-endian": lambda X, _: X.astype(">f8"),
    "float32": lambda X, _: X.astype(np.float32),
    "float16": lambda X, _: X.astype(np.float16),
    "int8": lambda X, _: X.astype(np.int8),
    "uint8": lambda X, _: X.astype(np.uint8),
    "csr": lambda X, _: sparse.csr_matrix(X),
    "coo": lambda X, _: sparse.coo_array(X),
    "pandas": lambda X, _: pd.DataFrame(X).add_prefix("gene"),
    "pandas-mixed": lambda X, _: pd.DataFrame(X).astype({3: "int8", 17: "Int64"}),
    "dask": lambda X, _: da.from_array(X, chunks=(25, 7)),
    "dask-unknown-sizes": _unknown_sizes,
    "zarr-v2": lambda X, folder: _zarr(X, folder, chunks=(30, 20), zarr_format=2),
    "zarr-sharded": lambda X, folder: _zarr(X, folder, chunks=(20, 10), shards=(40, 30)),
    "zarr-by-rows": lambda X, folder: _zarr(X, folder, chunks=(16, X.shape[1])),
    "zarr-transposed": _transposed,
    "zarr-plain": lambda X, folder: _zarr(X, folder, chunks=(30, 25), compressors=None),
    "our-store": lambda X, folder: distsel.write_matrix(folder / "X.zarr", X),
    "our-sparse-store": lambda X, f: distsel.write_matrix(f / "X.zarr", sparse.csr_array(X)),
}


class AnyOutcomeCases:
    estimator = None
    """An unfitted, quick estimator that learns `counts()`."""
    grid = None
    """A small parameter grid."""
    tolerance = 1e-6
    """How closely the outputs of equivalent fits agree."""
    weight_tolerance = 1e-5
    width = 60
    """A selector needs `SEVERAL_POOLS`, or it would hold every column after one pass."""

    def data(self, n=80):
        return counts(n, self.width)

    def fit(self, *args, **kwargs):
        return clone(self.estimator).fit(*args, **kwargs)

    def output(self, model, X):
        return np.asarray(model.decision_function(X))

    def assert_same(self, model, X, expected, expected_X, tolerance=None):
        if hasattr(model, "get_support"):
            assert_array_equal(model.get_support(), expected.get_support())
        tolerance = tolerance or self.tolerance
        actual, desired = self.output(model, X), self.output(expected, expected_X)
        assert_allclose(actual, desired, rtol=tolerance, atol=tolerance)

    @pytest.mark.parametrize("form", FORMS)
    def test_every_form_of_the_same_values_gives_the_same_model(self, form, tmp_path):
        X, y = self.data()
        given = FORMS[form](X.copy(), tmp_path)
        model = self.fit(given, y)
        self.assert_same(model, given, self.fit(X, y), X)
        assert getattr(model, "n_passes_", 2) > 1
        assert_array_equal(distsel.open_matrix(given).to_numpy(), X)

    def test_booleans_are_zeros_and_ones(self):
        X, y = self.data()
        self.assert_same(self.fit(X > 1, y), X > 1, self.fit(1.0 * (X > 1), y), 1.0 * (X > 1))

    def test_bytes_at_their_limits_do_not_overflow(self):
        X, y = self.data(n=600)
        X = np.clip(255 - 20 * X, 0, 255)
        self.assert_same(self.fit(X.astype(np.uint8), y), X, self.fit(X, y), X)

    @pytest.mark.parametrize("threads", [1, 3])
    def test_blocks_and_threads_do_not_change_the_model(self, threads):
        X, y = self.data()
        X[:, 50] = X[:, 3]
        with dask.config.set({"distsel.block-size": 2000, "num_workers": threads}):
            model = self.fit(X, y)
        self.assert_same(model, X, self.fit(X, y), X)

    @pytest.mark.parametrize("form", ["fortran", "csr", "dask", "our-store"])
    def test_a_cluster_gives_the_same_model(self, form, scheduler_address, tmp_path, small_blocks):
        X, y = self.data()
        given = FORMS[form](X, tmp_path)
        with Client(scheduler_address) as client, get_task_stream(client) as tasks:
            model = self.fit(given, y)
        assert len({task["worker"] for task in tasks.data}) == 2
        self.assert_same(pickle.loads(pickle.dumps(model)), X, self.fit(X, y), X)

    @pytest.mark.parametrize("marking", ["nan", "sparse nan", "code"])
    def test_a_missing_cell_counts_as_the_training_mean(self, marking):
        X, y = self.data()
        absent = np.random.default_rng(1).random(X.shape) < 0.1
        holed = np.where(absent, np.nan, X)
        filled = np.where(absent, np.nanmean(holed, axis=0), X)
        given = {
            "nan": holed,
            "sparse nan": sparse.csc_array(holed),
            "code": distsel.open_matrix(np.where(absent, -1, X).astype(np.int8), missing=-1),
        }[marking]
        self.assert_same(self.fit(given, y), given, self.fit(filled, y), filled)

    @pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array])
    def test_infinity_is_refused_with_its_place(self, wrap, small_blocks):
        X, y = self.data()
        model = self.fit(X, y)
        X[33, 47] = -np.inf
        with pytest.raises(ValueError, match="infinity at row 33, column 47"):
            self.fit(wrap(X), y, sample_weight=np.arange(80) > 1)
        X[5] = np.inf
        with pytest.raises(ValueError, match="infinity at row 5, column"):
            self.output(model, wrap(X))

    def test_constant_and_empty_columns_are_ignored_quietly(self):
        X, y = self.data()
        X[:, 0], X[:, 1], X[:, 2] = 0.1, np.nan, 0
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            model = self.fit(X, y)
        assert model.score(X, y) > 0.75
        assert np.isfinite(self.output(model, X)).all()
        if hasattr(model, "get_support"):
            assert not model.get_support()[:3].any()

    def test_units_and_offsets_do_not_matter(self):
        X, y = self.data()
        moved = X.astype(np.float32)
        moved[:, [3, 8]] *= 1e6
        moved[:, [17, 9]] += 1e4
        self.assert_same(self.fit(moved, y), moved, self.fit(X, y), X)

    def test_sample_weights_repeat_and_drop_rows(self):
        X, y = self.data()
        weights = np.random.default_rng(2).integers(0, 3, len(y))
        repeated = self.fit(np.repeat(X, weights, axis=0), np.repeat(y, weights))
        weighted = self.fit(X, y, sample_weight=weights)
        self.assert_same(weighted, X, repeated, X, self.weight_tolerance)

    @pytest.mark.parametrize("name", ["gene{}".format, int])
    def test_columns_are_matched_by_name(self, name):
        (X, y), names = self.data(), list(map(name, range(self.width)))
        frame = pd.DataFrame(X, columns=names)
        model = self.fit(frame, y)
        self.assert_same(model, frame.iloc[:, ::-1], model, X)
        with pytest.raises(ValueError, match="lacks"):
            self.output(model, frame.drop(columns=[names[3], names[17], names[41]]))

    def test_a_second_fit_sees_a_rewritten_store(self, client, tmp_path):
        X, y = self.data()
        array, model = _zarr(X, tmp_path, chunks=(80, 10)), clone(self.estimator)
        model.fit(array, y)
        array[:] = X = X[:, ::-1]
        self.assert_same(model.fit(array, y), X, self.fit(X, y), X)

    def test_works_in_scikit_learns_tools_on_a_lazy_matrix(self, tmp_path):
        X, y = self.data()
        matrix = distsel.write_matrix(tmp_path / "X.zarr", X, labels=y)
        pipeline = make_pipeline(FunctionTransformer(), self.estimator)
        scores = cross_val_score(pipeline, matrix, matrix.labels, cv=2, error_score="raise")
        assert_allclose(scores, cross_val_score(self.estimator, X, y, cv=2))
        search = GridSearchCV(self.estimator, self.grid, cv=2, error_score="raise").fit(matrix, y)
        assert search.best_score_ > 0.6


class AnyEstimatorCases(AnyOutcomeCases):
    """And what every classifier must do."""

    @pytest.mark.parametrize(
        "relabel",
        [
            lambda y: np.array(["normal", "tumour"])[y],
            lambda y: y.astype(bool),
            lambda y: y + 1,
            lambda y: pd.Series(pd.Categorical.from_codes(y, ["normal", "tumour"])),
            lambda y: da.from_array(y, chunks=7),
            zarr.array,
        ],
    )
    def test_labels_of_any_kind_come_back_from_predict(self, relabel):
        X, y = self.data()
        labels = relabel(y)
        model, expected = self.fit(X, labels), self.fit(X, y)
        self.assert_same(model, X, expected, X)
        assert_array_equal(model.predict(X), np.asarray(labels[:])[:2][expected.predict(X)])

    @pytest.mark.parametrize(
        ("labels", "message"),
        [
            (np.zeros(80), "only one class"),
            (np.linspace(0, 1, 80), "continuous"),
            ([0, 1, np.nan, 1] * 20, "row 2 is missing"),
            (["a", "b", "a", None] * 20, "row 3 is missing"),
            (["a", np.nan, "b", "a"] * 20, "row 1 is missing"),
            ([0, 1] * 35, "70 labels for 80 rows"),
            ([0, 1] * 30, "features_in_rows"),
        ],
    )
    def test_bad_labels_are_refused(self, labels, message):
        with pytest.raises(ValueError, match=message):
            self.fit(counts()[0], labels)
