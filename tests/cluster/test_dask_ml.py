import dask.array as da
import numpy as np
import pytest
from dask_ml.linear_model import LogisticRegression
from dask_ml.model_selection import GridSearchCV, RandomizedSearchCV
from dask_ml.wrappers import ParallelPostFit
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.pipeline import make_pipeline

import distsel
from tests.any_estimator import counts

STABLE = distsel.StabilitySelector(n_resamples=4, n_permutations=0)
SEARCHES = [
    (distsel.ForwardSVMSelector(), {"n_features_to_select": [1, 3]}),
    (distsel.ForwardSVMSelectorCV(cv=2), {"max_features": [1, 3]}),
    (make_pipeline(STABLE, distsel.FisherDiscriminant()), {"stabilityselector__C": [0.01, 0.1]}),
    (distsel.MultipleKernelSVC(), {"C": [0.1, 10]}),
    (distsel.StumpBoostClassifier(), {"n_estimators": [1, 5]}),
    (distsel.CascadeClassifier(), {"n_stages": [1, 2]}),
    (distsel.FisherDiscriminant(), {"shrinkage": [0.1, 0.9]}),
]
X, y = counts(n=160)


@pytest.fixture
def lazy(tmp_path):
    """A store that refuses to be read whole, in whichever process."""

    class Lazy(distsel.FeatureMatrix):
        def to_numpy(self):
            raise AssertionError("the matrix was loaded")

    return Lazy(distsel.write_matrix(tmp_path / "X.zarr", X).source)


@pytest.mark.parametrize(("estimator", "grid"), SEARCHES, ids=lambda e: type(e).__name__)
def test_searches_and_parallel_prediction_agree_with_scikit_learn(estimator, grid, lazy, request):
    expected = model_selection.GridSearchCV(estimator, grid, cv=2).fit(X, y)
    request.getfixturevalue("client")
    search = GridSearchCV(estimator, grid, cv=2).fit(lazy, y)
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    sampled = RandomizedSearchCV(estimator, grid, n_iter=1, cv=2, refit=False).fit(lazy, y)
    assert np.isclose(
        sampled.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"]
    ).any()

    wrapped = ParallelPostFit(search.best_estimator_)
    guesses = wrapped.predict(lazy.to_dask().rechunk((80, -1)))
    assert isinstance(guesses, da.Array)
    assert_array_equal(guesses.compute(), expected.predict(X))
    assert_array_equal(wrapped.predict(lazy), expected.predict(X))


def test_the_selectors_lazy_output_feeds_a_dask_ml_model(client, lazy):
    selector = ParallelPostFit(distsel.ForwardSVMSelector(3)).fit(lazy, y).estimator
    chosen = selector.transform(lazy.to_dask())
    assert isinstance(chosen, da.Array)
    model = LogisticRegression(solver="newton", max_iter=3).fit(
        chosen, da.from_array(y, chosen.chunks[:1])
    )
    assert np.mean(model.predict(chosen).compute() == y) > 0.8
