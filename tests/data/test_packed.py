"""Hard calls at two bits give what the same numbers in an array give."""

import json
import tracemalloc

import dask
import numpy as np
import pytest
import zarr
from bed_reader import open_bed, to_bed
from hypothesis import given, settings
from hypothesis import strategies as st

import distsel
from distsel import hstack, open_matrix, write_matrix
from distsel.data import ALL, ArraySource, Flipped, StoreError, fetched_bytes, read_block
from distsel.engine import count_missing, fetch_block

N, WIDTH = 1003, 30


def simulate(n, width):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.uniform(0.05, 0.95, width), (n, width)).astype(np.float32)
    calls[rng.random(calls.shape) < 0.03] = np.nan
    return calls


def as_bytes(calls):
    return np.nan_to_num(calls, nan=-1).astype(np.int8)


def write_beds(folder, calls, parts=3):
    for i, columns in enumerate(np.array_split(np.arange(calls.shape[1]), parts)):
        about = {"sid": [f"rs{j}" for j in columns], "bp_position": columns + 1}
        to_bed(folder / f"chr{i}.bed", np.ascontiguousarray(calls[:, columns]), about)
    return open_matrix(folder / "chr*.bed")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    calls = simulate(N, WIDTH)
    calls[:, :4] = [0, 1, 2, np.nan]
    return calls, write_beds(tmp_path_factory.mktemp("beds"), calls)


@pytest.fixture(scope="module")
def with_covariates(cohort):
    calls, beds = cohort
    covariates = np.random.default_rng(1).normal(size=(N, 2))
    covariates[5, 0], covariates[6, 1] = np.nan, -1
    table = open_matrix(covariates)
    table.sample_ids = beds.sample_ids
    return np.hstack([calls, covariates]), hstack([beds, table])


def some_rows(kind, rng):
    return {
        "all": ALL,
        "slice": slice(int(rng.integers(9)), int(rng.integers(20, N))),
        "most": np.flatnonzero(rng.random(N) < 0.9),
        "shuffled": rng.permutation(N)[: N // 2],
        "some": rng.permutation(N)[: N // 9],
        "few": rng.permutation(N)[:9],
        "repeated": rng.integers(0, N, N),
    }[kind]


ROWS = st.sampled_from(["all", "slice", "most", "shuffled", "some", "few", "repeated"])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(ROWS, st.sampled_from(["none", "mask", "any"]), st.booleans(), st.integers(0, 99))
def test_a_block_equals_its_numbers(cohort, with_covariates, kind, weighing, mixed, seed):
    rng = np.random.default_rng(seed)
    values, matrix = with_covariates if mixed else cohort
    flipped = np.flatnonzero(rng.random(WIDTH) < 0.3)
    values = values.astype(float)
    values[:, flipped] = 2 - values[:, flipped]
    rows, columns = some_rows(kind, rng), rng.permutation(values.shape[1])[:20]
    columns = np.sort(columns) if seed % 2 else columns
    values, source = values[rows][:, columns], Flipped(matrix.source, flipped).subset(rows)
    block = fetch_block(source, columns) if seed % 3 else read_block(source.subset(ALL, columns))
    n, every = len(values), np.arange(len(columns))

    weights = {"none": None, "mask": 0.3 * (np.arange(n) % 5 > 0), "any": rng.random(n)}[weighing]
    shares = ~np.isnan(values) * (np.ones(n) if weights is None else weights)[:, None]
    mean = np.nansum(shares * values, axis=0) / np.maximum(shares.sum(axis=0), 1e-300)
    centred = np.nan_to_num(values - mean)
    std = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    vectors = rng.integers(-(2**15), 2**15, (seed % 7, n)) * (1 if weights is None else weights > 0)
    vectors = vectors.astype(np.int16) if seed % 4 else vectors * rng.random(n)
    statistics, products = block.summarize(weights, vectors)
    np.testing.assert_allclose(statistics.mean, mean, atol=1e-12)
    np.testing.assert_allclose(statistics.std, std, atol=1e-12)
    np.testing.assert_array_equal(statistics.std == 0, std < 1e-12)
    np.testing.assert_allclose(products, vectors @ centred, atol=1e-6)
    np.testing.assert_allclose(block.product(vectors, statistics), products, atol=1e-6)

    directions = rng.normal(size=(len(columns), 2))
    np.testing.assert_allclose(block.project(mean, directions), centred @ directions, atol=1e-12)
    np.testing.assert_array_equal(block.to_float(), values)
    np.testing.assert_array_equal(block.columns(every, every).to_numpy(np.arange(n)), values)
    sample = slice(None, None, 3), slice(None, None, 2)
    np.testing.assert_array_equal(block.part(*sample).to_float(), values[sample])
    # Checkpoints of earlier releases hold the checksum of the decoded values.
    assert block.checksum(7) == read_block(ArraySource(source.read(ALL, columns))).checksum(7)


@pytest.mark.parametrize("value", [-(2**15), 2**15 - 1])
def test_the_largest_sums_do_not_overflow(tmp_path, value):
    n = 70_001
    calls = np.full((n, 2), 2, np.float32)
    calls[0], calls[1:, 1] = 0, np.nan
    block = read_block(write_beds(tmp_path, calls, 1).source)
    vectors = np.full((4, n), value, np.int16)
    vectors[:, 0] = 0
    statistics, products = block.summarize(None, vectors)
    np.testing.assert_allclose(products[:, 0], (n - 1) * value * (2 - statistics.mean[0]), 1e-9)
    assert not products[:, 1].any()


def test_a_product_is_exactly_that_of_bytes(cohort):
    calls, beds = cohort
    r = np.random.default_rng(0).integers(-(2**15), 2**15, (2, N)).astype(np.int16)
    plain = read_block(open_matrix(as_bytes(calls), missing=-1).source)
    np.testing.assert_array_equal(
        read_block(beds.source).summarize(None, r)[1], plain.summarize(None, r)[1]
    )


def test_a_bed_reads_as_bed_reader_reads_it(tmp_path):
    matrix = write_beds(tmp_path, simulate(37, 5), 1)
    expected = np.maximum(open_bed(tmp_path / "chr0.bed").read(dtype="int8"), -1)
    np.testing.assert_array_equal(matrix.to_numpy(), expected, strict=True)
    assert matrix[:0].to_numpy().shape == (0, 5)
    assert matrix[:, :0].to_numpy().shape == (37, 0)
    assert count_missing(matrix[1:].source) == (expected[1:] < 0).sum()


def test_a_bed_with_another_beginning_is_refused(tmp_path):
    write_beds(tmp_path, simulate(8, 8), 1)
    bed = tmp_path / "chr0.bed"
    bed.write_bytes(b"\x6c\x1b\x00" + bed.read_bytes()[3:])
    with pytest.raises(ValueError, match="does not begin as"):
        open_matrix(bed)


def test_memory_is_planned_at_two_bits(with_covariates):
    source = with_covariates[1].source
    assert source.block_nbytes == N * (WIDTH / 4 + 2 * 8)
    assert fetched_bytes(source, 5) == 2 * 8 * N + 3 * 251


@pytest.mark.parametrize(
    "estimator",
    [
        distsel.ForwardLogisticSelector(4),
        distsel.StumpBoostClassifier(5),
        distsel.FisherDiscriminant(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_models_do_not_depend_on_the_storage(with_covariates, estimator):
    values, matrix = with_covariates
    y = np.nansum(values[:, [5, 17, 25, 31]], axis=1) > 3
    rows = np.random.default_rng(0).permutation(N)[:900]
    expected = estimator.fit(values[rows], y[rows]).decision_function(values)
    scores = estimator.fit(matrix[rows], y[rows]).decision_function(matrix)
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)


def test_a_fit_and_its_predictions_take_less_than_a_byte_a_cell(tmp_path):
    calls = np.tile(simulate(2000, 50), (1, 200))
    beds, y = write_beds(tmp_path, calls), np.nan_to_num(calls[:, 3]) + np.arange(2000) % 3
    table = open_matrix(np.random.default_rng(0).normal(size=(2000, 2)))
    table.sample_ids = beds.sample_ids
    matrix = hstack([table, beds])[np.arange(2000) % 50 > 0]
    model = distsel.ForwardRegressionSelector(2)
    with dask.config.set(num_workers=1):
        model.fit(matrix[:, :60], y[np.arange(2000) % 50 > 0]).predict(matrix)
        tracemalloc.start()
        model.fit(matrix, y[np.arange(2000) % 50 > 0])
        fetch_block(matrix.source, np.arange(5000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 0.75 * calls.size


def test_a_store_keeps_calls_at_two_bits(cohort, tmp_path):
    calls, beds = cohort
    rows = np.arange(N)[::-1][2:]
    stored = write_matrix(tmp_path / "s", beds[rows], dtype="smallest")
    np.testing.assert_array_equal(stored.to_numpy(), as_bytes(calls[rows]), strict=True)
    np.testing.assert_array_equal(
        stored[9:50, [7, 5]].to_numpy(), as_bytes(calls[rows][9:50, [7, 5]])
    )
    np.testing.assert_array_equal(stored.variants, beds.variants)
    group = zarr.open(tmp_path / "s")
    assert group.attrs["distsel"]["format"] == 3
    assert group.attrs["distsel"]["missing_cells"] == np.isnan(calls[rows]).sum()
    to_bed(tmp_path / "same.bed", calls[rows])
    assert group["calls"][:].tobytes() == (tmp_path / "same.bed").read_bytes()[3:]
    assert write_matrix(tmp_path / "s", beds, dtype="float32", overwrite=True).dtype == np.float32


@pytest.mark.parametrize("damage", ["lost", "flipped", "samples"])
def test_damage_to_stored_calls_is_noticed(cohort, tmp_path, damage):
    write_matrix(tmp_path / "s", cohort[1])
    chunk, about = tmp_path / "s/calls/c/0/0", tmp_path / "s/calls/zarr.json"
    if damage == "lost":
        chunk.unlink()
    elif damage == "flipped":
        chunk.write_bytes(b"\x01" + chunk.read_bytes()[1:])
    else:
        about.write_text(json.dumps(json.loads(about.read_text()) | {"attributes": {}}))
    with pytest.raises(StoreError, match="damaged"):
        open_matrix(tmp_path / "s").to_numpy()


@pytest.mark.parametrize("odd_one", [2, 3])
def test_a_store_of_bytes_is_packed_as_far_as_it_holds_calls(tmp_path, odd_one):
    values = as_bytes(simulate(301, 600))
    values[300, 300] = odd_one
    stored = write_matrix(tmp_path / "s", open_matrix(values, missing=-1))
    assert zarr.open(tmp_path / "s").attrs["distsel"]["format"] == 1
    assert stored.source.block_cell_bytes == 0.25
    np.testing.assert_array_equal(read_block(stored.source).take(), values)
    np.testing.assert_array_equal(fetch_block(stored.source, np.arange(600)).take(), values)
    np.testing.assert_array_equal(write_matrix(tmp_path / "t", stored).to_numpy(), values)


@pytest.mark.parametrize("ploidy", [2, 4])
def test_vcf_zarr_is_packed_unless_it_is_polyploid(tmp_path, ploidy):
    # A diploid store is large enough that its chunks of variants are packed in several bands.
    n_variants, n = (1100, 9000) if ploidy == 2 else (9, 41)
    alleles = np.random.default_rng(0).integers(-1, 2, (n_variants, n, ploidy), np.int8)
    group = zarr.create_group(tmp_path / "a.vcz")
    chunks = (n_variants - 3, n // 20 + 1, ploidy)
    group.create_array("call_genotype", data=alleles, chunks=chunks, compressors=None)
    group["variant_contig"] = np.zeros(n_variants, int)
    group["variant_position"] = np.arange(n_variants)
    texts = {"contig_id": ["1"], "variant_allele": [["A", "C"]] * n_variants, "sample_id": range(n)}
    for name, text in texts.items():
        group[name] = np.array(text).astype(str).astype("T")
    source = open_matrix(tmp_path / "a.vcz").source
    expected = np.where((alleles < 0).any(axis=2), -1, alleles.sum(axis=2)).T
    assert source.block_cell_bytes == (0.25 if ploidy == 2 else 1)
    columns = np.random.default_rng(0).permutation(n_variants)[2:]
    block = read_block(source.subset(slice(5, n - 2), columns))
    np.testing.assert_array_equal(block.take(), expected[5:-2, columns])
