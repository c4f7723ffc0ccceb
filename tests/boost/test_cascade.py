from unittest.mock import Mock

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from distsel import CascadeClassifier, FeatureMatrix, hstack, open_matrix, write_matrix
from distsel.boost import CascadeSettings, CascadeState, StageRows, solve_cascade
from distsel.data import ALL, ArraySource
from distsel.engine import Job
from tests.any_estimator import AnyEstimatorCases


class TestAnyEstimator(AnyEstimatorCases):
    estimator = CascadeClassifier(4)
    grid = {"n_stages": [2, 4]}  # noqa: RUF012


@parametrize_with_checks([CascadeClassifier(4)])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    if "sample_weight_equivalence" in check.func.__name__:
        # To make two classes, scikit-learn 1.6 sets each fit's first label against the rest. The
        # rows of one fit are shuffled, so the two would learn different labels.
        monkeypatch.setattr(
            estimator_checks, "_enforce_estimator_tags_y", lambda _, y: y.clip(0, 1)
        )
    check(estimator)


def rare_cluster(n_negatives=8000, n_positives=400):
    X = np.random.default_rng(0).normal(size=(n_negatives + n_positives, 30))
    y = np.arange(len(X)) < n_positives
    X[y, :8] += 1
    return X, y


def background(form=np.asarray):
    rng = np.random.default_rng(1)
    return lambda n: form(rng.normal(size=(n, 30)))


def passes(stage, X):
    stumps = stage.stumps
    named = np.where(X[:, stumps.features] <= stumps.thresholds, *stumps.leaves.T)
    return named @ stumps.weights + stumps.biases.sum() > stage.threshold


@pytest.mark.parametrize("rebalance", [False, True])
def test_each_stage_keeps_the_positives_and_trains_on_surviving_negatives(rebalance):
    X, y = rare_cluster()
    model = CascadeClassifier(3, n_negatives=500, rebalance=rebalance).fit(X, y)
    assert (len(model.stages_), model.stop_reason_) == (3, "target met")
    alive = np.ones(len(X), bool)
    for stage in model.stages_:
        assert (stage.n_positives, stage.n_negatives) == (400, min(500, alive[~y].sum()))
        assert stage.stop_reason == "rates met"
        assert stage.false_positive_rate <= 0.5 + 1e-9
        assert passes(stage, X[y]).mean() == pytest.approx(stage.detection_rate)
        assert passes(stage, X[y]).mean() >= 0.995
        alive &= passes(stage, X)
    assert_array_equal(model.predict(X), alive)
    assert model.detection_rate_ == pytest.approx(alive[y].mean())
    assert alive[~y].mean() < 0.2


def test_a_stage_stops_at_the_first_stump_that_meets_the_rates():
    X, y = rare_cluster()
    size = len(CascadeClassifier(1).fit(X, y).features_)
    (shorter,) = CascadeClassifier(1, max_stumps=size - 1).fit(X, y).stages_
    assert shorter.false_positive_rate > 0.5
    assert shorter.stop_reason == "max_stumps reached"


def test_it_ends_when_no_negative_is_left():
    X, y = rare_cluster(300)
    model = CascadeClassifier().fit(X, y)
    assert model.stop_reason_ == "negatives used up"
    assert not model.predict(X[~y]).any()


def test_it_ends_when_the_negatives_left_are_copies_of_positives():
    X, y = rare_cluster(300)
    X[-50:] = X[:50]
    model = CascadeClassifier(min_detection_rate=1.0).fit(X, y)
    assert model.stop_reason_ == "no progress"
    assert model.predict(X[:400]).all()


@pytest.mark.parametrize("form", [sparse.csr_array, np.asarray])
@pytest.mark.parametrize("drawn_form", [sparse.csr_array, np.asarray])
def test_a_function_replaces_the_rejected_negatives(form, drawn_form):
    X, y = rare_cluster(300)
    model = CascadeClassifier(6, n_negatives=300).fit(form(X), y, negatives=background(drawn_form))
    assert [stage.n_negatives for stage in model.stages_] == [300] * 6
    assert model.predict(np.random.default_rng(2).normal(size=(5000, 30))).mean() < 0.06


@pytest.mark.parametrize(("batch", "n_calls"), [(None, 1), (np.full((2, 30), -9.0), 2000)])
def test_a_function_with_no_useful_negatives_ends_the_fit(batch, n_calls):
    draw = Mock(return_value=batch)
    model = CascadeClassifier().fit(*rare_cluster(300), negatives=draw)
    assert (model.stop_reason_, draw.call_count) == ("negatives used up", n_calls)


def test_bad_negatives_are_refused():
    with pytest.raises(ValueError, match="rows of 7 features, but X has 30"):
        CascadeClassifier().fit(*rare_cluster(300), negatives=lambda n: np.ones((n, 7)))
    with pytest.raises(TypeError, match="must be a function"):
        CascadeClassifier().fit(*rare_cluster(300), negatives=np.ones((5, 30)))


def test_a_later_stage_reads_only_the_rows_that_survive():
    X, y = rare_cluster()
    model, rows_read = CascadeClassifier(3).fit(X, y), []

    class Watched(ArraySource):
        def read(self, rows=ALL, columns=ALL):
            rows_read.append(len(values := super().read(rows, columns)))
            return values

    model.predict(FeatureMatrix(Watched(X)))
    first, second = (passes(stage, X) for stage in model.stages_[:2])
    assert sum(rows_read) == len(X) + first.sum() + (first & second).sum()


def test_a_fit_resumed_after_every_stage_gives_the_same_model(tmp_path, fit_in_steps):
    X, y = rare_cluster(1500)
    model = CascadeClassifier(5, n_negatives=300)
    resumed = clone(model).set_params(checkpoint_dir=tmp_path)
    assert fit_in_steps(lambda: resumed.fit(X, y, negatives=background())) == 5
    model.fit(X, y, negatives=background())
    assert_array_equal(resumed.decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_a_small_dask_array_is_not_computed_again_for_each_stage(form):
    (X, y), computed = rare_cluster(2000), []

    def watched(chunk):
        computed.append(chunk.shape)
        return form(chunk)

    lazy = da.from_array(X, chunks=(-1, 10)).map_blocks(watched, meta=form(X[:0, :0]))
    model = CascadeClassifier(5).fit(lazy, y)
    assert len(model.stages_) == 5
    assert len(computed) == 3
    assert_array_equal(model.features_, CascadeClassifier(5).fit(X, y).features_)


def test_the_solver_takes_any_supplier_and_its_reason_to_stop():
    X, y = rare_cluster(500)

    def supply(stages):
        return "out of pictures" if stages else StageRows(ArraySource(X), y)

    with Job("test") as job:
        *_, state = solve_cascade(job, supply, CascadeSettings(0.99, 0.3, 50), CascadeState(9))
    (stage,) = state.stages
    assert state.stop_reason == "out of pictures"
    assert_allclose(passes(stage, X[~y]).mean(), stage.false_positive_rate)


@pytest.mark.parametrize("form", ["coded", "sparse"])
def test_a_store_beside_covariates_gives_the_cascade_of_the_whole_matrix(form, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    ages, calls = rng.normal(size=(400, 2)), rng.integers(0, 3, (400, 300), dtype=np.int8)
    calls[:, 0] = np.where(rng.random(400) < 0.8, 2 * y, calls[:, 0])
    calls[rng.random(calls.shape) < 0.2] = -1
    whole = np.c_[ages, np.where(calls < 0, np.nan, calls)]
    given = open_matrix(calls, missing=-1) if form == "coded" else sparse.csc_array(whole[:, 2:])
    joined = hstack([ages, write_matrix(tmp_path / "calls.zarr", given)])
    model = CascadeClassifier(2, random_state=0)
    expected = clone(model).fit(whole, y).decision_function(whole)
    with dask.config.set({"distsel.block-size": "20kB"}):
        assert_array_equal(model.fit(joined, y).decision_function(whole), expected)
