import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import open_matrix
from distsel.data import Columns, read_block
from tests.genotypes import write_bed


def held(X, first=0):
    positions = np.arange(X.shape[1])
    return read_block(open_matrix(X).source).columns(positions, first + positions)


@given(
    seed=st.integers(0, 999),
    resampled=st.booleans(),
    limit=st.sampled_from([2.5, np.inf]),
    store=st.sampled_from([np.asarray, sparse.csc_array]),
)
def test_standardised_columns_act_as_their_z_scores(seed, resampled, limit, store):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5000, 30)) * (rng.random((5000, 30)) < 0.02)
    X[:, 0], X[:, 1] = 1e6 + rng.normal(size=5000), 0
    X[rng.integers(5000, size=3), 2] = np.nan
    columns = held(X[:, :1])
    columns.update(held(store(X[:, 1:]), first=1))
    rows = rng.integers(5000, size=2000) if resampled else None
    X = np.ma.masked_invalid(X[rows] if resampled else X)
    weights = rng.random(len(X)) + 0.1

    view, (mean, std) = columns.standardize(rows, weights, np.full(30, limit), float)

    expected_mean = np.ma.average(X, axis=0, weights=weights).data
    centred = (X - expected_mean).filled(0)
    expected_std = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    z = centred / np.where(expected_std > 0, expected_std, 1)
    Z = np.column_stack([np.ones(len(z)), z.clip(-limit, limit)])
    on_columns, on_rows = rng.normal(size=(3, 31)), rng.normal(size=(3, len(Z)))
    curvature, some = on_rows[0].clip(0), np.array([0, 5, 9])
    assert_allclose([mean, std], [expected_mean, expected_std], atol=1e-8)
    assert_allclose(view.to_numpy(), Z, atol=1e-7)
    assert_allclose(view.matvec(on_columns), on_columns @ Z.T, atol=1e-6)
    assert_allclose(view.rmatvec(on_rows), on_rows @ Z, atol=1e-4)
    assert_allclose(view.gram(curvature), Z.T * curvature @ Z, atol=1e-4)
    assert_allclose(view.take(some).gram(), Z[:, some].T @ Z[:, some], atol=1e-4)


@given(n=st.integers(5, 70), resampled=st.booleans(), limit=st.sampled_from([1.0, np.inf]))
def test_packed_columns_stay_packed_and_act_as_dense_ones(n, resampled, limit, tmp_path_factory):
    rng = np.random.default_rng(n)
    X = rng.choice([0, 1, 2, np.nan], (n, 9))
    X[:, 1], X[:, 2], X[:, 8] = 2, np.nan, rng.normal(size=n)
    bed = open_matrix(write_bed(tmp_path_factory.mktemp("bed") / "a.bed", X[:, :8]))
    columns, order = held(bed), rng.permutation(9)
    columns.update(held(X[:, 8:], first=8))
    rows = rng.integers(n, size=n) if resampled else None
    given = rows, rng.random(n) + 0.1, np.full(9, limit), float

    view, moments = columns.only(order).standardize(*given)

    dense, expected = held(X).only(order).standardize(*given)
    on_columns, on_rows = rng.normal(size=(2, 10)), rng.random((2, n))
    assert view.lines.codes.shape == (8, -(-n // 4))
    assert_allclose(moments, expected, atol=1e-12)
    assert_allclose(view.to_numpy(), dense.to_numpy(), atol=1e-9)
    assert_allclose(view.matvec(on_columns), dense.matvec(on_columns), atol=1e-9)
    assert_allclose(view.rmatvec(on_rows), dense.rmatvec(on_rows), atol=1e-9)
    assert_allclose(
        view.take(order).gram(on_rows[0]), dense.take(order).gram(on_rows[0]), atol=1e-9
    )
    assert_array_equal(columns.only(order).to_numpy(np.array([4, 0])), X[[4, 0]][:, order])


def test_columns_are_known_by_their_place_in_the_matrix():
    X = np.arange(12.0).reshape(3, 4)
    columns = Columns()
    columns.update(held(X, first=10))
    wanted = np.array([13, 7, 10, 99])
    assert_array_equal(columns.only(wanted).to_numpy(np.array([2, 0])), X[[2, 0]][:, [3, 0]])
    assert_array_equal(columns.lacks(wanted), [7, 99])
