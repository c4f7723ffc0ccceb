import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from distsel import open_matrix
from distsel.data import read_block, round_to_int16

LAYOUTS = [np.ascontiguousarray, np.asfortranarray, sparse.csc_array]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "code"), [("f8", None), ("i1", -1)])
@given(
    n=st.integers(1, 600),
    d=st.integers(1, 40),
    n_vectors=st.sampled_from([1, 2, 7]),
    weighted=st.booleans(),
    seed=st.integers(0, 999),
)
def test_statistics_and_products_match_numpy(layout, dtype, code, n, d, n_vectors, weighted, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-128, 128, (n, d)) * (rng.random((n, d)) < 0.7)).astype(dtype)
    if seed % 2 and (dtype == "f8" or code):
        X[rng.random(X.shape) < 0.2] = code or np.nan
    weights = rng.random(n) + 0.1 if weighted else None
    vectors, _ = round_to_int16(rng.normal(size=(n_vectors, n)) * (rng.random(n) < 0.8))

    masked = np.ma.masked_array(X.astype(float), np.isnan(X) | (code == X))
    mean = np.ma.average(masked, axis=0, weights=weights).filled(0)
    centred = (masked - mean).filled(0)
    block = read_block(open_matrix(layout(X), missing=code).source)
    statistics, products = block.summarize(weights, vectors)

    assert_allclose(statistics.mean, mean, atol=1e-9)
    assert_allclose(statistics.std**2, np.average(centred**2, axis=0, weights=weights), atol=1e-8)
    assert_allclose(products, vectors @ centred, atol=1e-4)
    assert_allclose(block.product(vectors / 3, statistics), products / 3, atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_largest_byte_sums_do_not_overflow(layout):
    X = np.full((1000, 5), 255, dtype=np.uint8)
    X[0] = 0
    r = np.full((1, 1000), 32767, dtype=np.int16)
    r[0, 0] = -32767
    statistics, products = read_block(open_matrix(layout(X)).source).summarize(None, r)
    assert_allclose(statistics.std, X.std(axis=0))
    assert_allclose(products, r @ (X - X.mean(axis=0)))


def test_a_huge_offset_costs_no_digits_and_a_constant_has_no_spread():
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[:, 1] = X[:, 0] + 1e9
    X[:, 2] = 0.1
    statistics, _ = read_block(open_matrix(X).source).summarize()
    assert_allclose(statistics.std[1], X[:, 0].std(), rtol=1e-7)
    assert statistics.std[2] == 0


@pytest.mark.parametrize("layout", LAYOUTS)
def test_checksums_add_up_over_any_cut_and_notice_a_swap(layout):
    X = np.random.default_rng(0).poisson(1.0, (30, 20)).astype(float)

    def checksum(values, cut):
        matrix = open_matrix(layout(values))
        left, right = (read_block(part.source) for part in (matrix[:, :cut], matrix[:, cut:]))
        return (left.checksum(0) + right.checksum(cut)) % 2**64

    assert checksum(X, 3) == checksum(X, 11)
    assert checksum(X[::-1], 3) != checksum(X, 3) != checksum(X[:, ::-1], 3)


def test_missing_cells_become_nan():
    block = read_block(open_matrix(np.array([[1, -1], [-1, 2]], "i1"), missing=-1).source)
    assert_array_equal(block.to_float(), [[1, np.nan], [np.nan, 2]])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("shape", "count"), [((2051, 67), 3), ((66, 2101), 11), ((401, 402), 70)])
def test_a_large_block_times_several_vectors_on_either_side(order, shape, count):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(shape[0] + 1, shape[1] + 1)), "f4", order)[1:, 1:]
    block, exact = read_block(open_matrix(X).source), X.astype(float)
    left, right = rng.normal(size=(count, shape[0])), rng.normal(size=(shape[1], count))
    statistics, _ = block.summarize()
    assert_allclose(block.product(left, statistics), left @ (exact - exact.mean(axis=0)), atol=1e-9)
    assert_allclose(block.times(right), exact @ right, atol=1e-9)
