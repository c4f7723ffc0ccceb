"""A number with so many strong effects that the first pass cannot show them all."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from distsel import ForwardRegressionSelector


def study(seed):
    """100 of 1,000 columns explain 97%. Returns 500 rows to fit, and 1,000 to test on."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 1000))
    effect = X[:, :100] @ rng.normal(size=100)
    y = effect + rng.normal(size=1500) * effect.std() * np.sqrt(0.03 / 0.97)
    return (X[:500], y[:500]), (X[500:], y[500:])


def test_strong_effects_do_not_hide_weaker_ones():
    scores = [
        ForwardRegressionSelector(100).fit(*train).score(*test)
        for train, test in map(study, range(3))
    ]
    # Least squares on the true columns scores 0.96.
    assert np.median(scores) > 0.9


@pytest.mark.parametrize(("seed", "column"), [(1, 2), (3, 5)])
def test_a_strong_column_is_not_traded_for_several_that_resemble_each_other(seed, column):
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(300, 5)) @ rng.normal(size=(5, 3000)) / np.sqrt(5)
    X = shared + 0.5 * rng.normal(size=(300, 3000))
    effect = X[:, :30] @ rng.normal(size=30)
    y = effect + 0.5 * effect.std() * rng.normal(size=300)
    assert column in ForwardRegressionSelector(100).fit(X, y).selected_[:10]


def test_exact_copies_of_strong_columns_take_no_places():
    (X, y), _ = study(0)
    alone = ForwardRegressionSelector(100).fit(X, y).selected_[:20]
    doubled = ForwardRegressionSelector(100).fit(np.hstack([X, X[:, alone]]), y).selected_
    assert_array_equal(np.unique(doubled[doubled >= 1000]), [])
    assert np.isin(alone, doubled).all()


def test_the_picks_depend_neither_on_storage_nor_on_how_repeats_are_given(small_blocks):
    (X, y), _ = study(0)
    repeats = np.random.default_rng(0).integers(1, 3, len(y))
    expected = ForwardRegressionSelector(100).fit(X.repeat(repeats, 0), y.repeat(repeats)).selected_
    for form in (np.asarray, sparse.csr_array, sparse.csc_array):
        assert_array_equal(
            ForwardRegressionSelector(100).fit(form(X), y, repeats).selected_, expected
        )
