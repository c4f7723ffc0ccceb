import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import open_matrix
from distsel.data import InMemory, Scaling, read_block, read_tiles

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, sparse.csc_array]


def counts(rng, shape, density):
    """Bytes of which few are stored, with -1 for missing. The first column has no zeros."""
    X = (rng.integers(-1, 5, shape) * (rng.random(shape) < density)).astype(np.int8)
    X[:, 0] = rng.integers(100, 103, len(X))
    return X


def z_scores(X, scaling):
    filled = np.where(X == -1, scaling.mean, X)
    return (filled - scaling.mean * scaling.centred) * scaling.scale


def view(X, layout, scaling):
    return read_block(open_matrix(layout(X), missing=-1).source).standardize(scaling)


@given(
    layouts=st.tuples(st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS)),
    n=st.sampled_from([1, 9, 1100]),
    d=st.sampled_from([1, 60]),
    centred=st.booleans(),
    seed=st.integers(0, 999),
)
def test_every_product_matches_numpy(layouts, n, d, centred, seed):
    rng = np.random.default_rng(seed)
    X, Y = counts(rng, (n, d), 0.03), counts(rng, (20, d), 0.03)
    scaling = Scaling(rng.normal(size=d), rng.random(d), centred)
    z, other = view(X, layouts[0], scaling), view(Y, layouts[1], scaling)
    Z, v, r, w = z_scores(X, scaling), rng.normal(size=(3, d)), rng.random((2, n)), rng.random(n)
    which, columns = rng.integers(3, size=n), rng.integers(d, size=4)

    for found, expected in [
        (z.to_numpy(), Z),
        (z.matvec(v), v @ Z.T),
        (z.matvec(v[0]), Z @ v[0]),
        (z.rmatvec(r), r @ Z),
        (z.gram(), Z.T @ Z),
        (z.gram(w), Z.T * w @ Z),
        (z.inner(other), Z @ z_scores(Y, scaling).T),
        (z.take(columns).to_numpy(), Z[:, columns]),
        (z.take_rows(slice(n // 2, n)).squared_norms(), (Z[n // 2 :] ** 2).sum(axis=1)),
        (z.squared_distances(v, which, scaling.scale), (Z - v[which]) ** 2 @ scaling.scale),
        (np.zeros(d) if z.filled is None else w @ z.filled, w @ (X == -1)),
    ]:
        assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_tiles_cover_a_matrix_once(layout):
    rng = np.random.default_rng(0)
    X = counts(rng, (700, 900), np.where(np.arange(900) % 3, 0.01, 0.2))
    scaling = Scaling(rng.normal(size=900), rng.random(900))
    source = open_matrix(layout(X), missing=-1).source
    block = read_block(source)
    # So many other rows leave room to read only some of the columns at a time.
    read = read_tiles(source, scaling, 1, other_rows=50_000)
    for axis, tiles in [(0, block.tiles(scaling, 0)), (1, block.tiles(scaling, 1)), (1, read)]:
        total, n_tiles = np.zeros(X.shape), 0
        for span, tile in tiles:
            total[(slice(None), span) if axis else span] += tile.to_numpy()
            n_tiles += 1
        assert n_tiles > 1
        assert_allclose(total, z_scores(X, scaling), atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_infinity_is_named_where_the_user_has_it_even_in_a_copy(layout):
    X = np.zeros((50, 40))
    X[31, 17] = np.inf
    part = open_matrix(layout(X)).source.subset(np.arange(49, 9, -1), slice(10, 30))
    with pytest.raises(ValueError, match="row 31, column 17"):
        read_block(InMemory(part)).standardize(Scaling(np.zeros(20)))


def test_one_column_of_zeros_stands_for_the_empty_ones():
    X = np.array([[0, 2, 0, 0, 1], [0, 0, 0, 0, 3]])
    block, offsets = read_block(open_matrix(sparse.csc_array(X)).source).occupied()
    assert_array_equal(offsets, [1, 4])
    assert_array_equal(block.take(), X[:, [1, 4, 0]])
