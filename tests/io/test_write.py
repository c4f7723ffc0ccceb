import traceback

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from numpy.testing import assert_array_equal
from scipy import sparse

from distsel import open_matrix, write_matrix
from distsel.data import ALL, ArraySource, FeatureMatrix
from distsel.engine import _pieces, _spool, count_missing
from distsel.io import _write
from distsel.io.tables import _delimited


class Chunked(ArraySource):
    """Counts how often each chunk is read."""

    def __init__(self, values, chunks):
        super().__init__(values)
        self.chunks, self.touched = chunks, []

    def edges(self, axis):
        return np.arange(0, self.shape[axis], self.chunks[axis])

    def read(self, rows=ALL, columns=ALL):
        i, j = np.indices(self.shape)
        numbers = i // self.chunks[0] * self.shape[1] + j // self.chunks[1]
        self.touched += np.unique(numbers[rows, columns]).tolist()
        return super().read(rows, columns)


@pytest.mark.parametrize("chunks", [(3, 500), (90, 7), (11, 13)])
def test_each_chunk_of_a_source_is_read_about_once(chunks, tmp_path, monkeypatch):
    # These sizes are no options. At their real values, the matrix would take hundreds of MB.
    monkeypatch.setattr(_write, "_CHUNK_BYTES", 2**14)
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", 2**15)
    monkeypatch.setattr(_pieces, "_LARGEST_PIECE_BYTES", 2**16)
    X = np.random.default_rng(0).normal(size=(90, 500))
    X[::7, ::9] = np.nan
    source = Chunked(X, chunks)
    matrix = write_matrix(tmp_path / "s", FeatureMatrix(source))
    assert len(source.touched) < 1.5 * len(set(source.touched))
    assert_array_equal(matrix.to_numpy(), X)
    assert_array_equal(zarr.open(tmp_path / "s")["X"][:], X)
    assert count_missing(matrix.source, most_cells=0) == np.isnan(X).sum()


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("value", "dtype"), [(-1, "i1"), (255, "u1"), (2**24 + 1, "i4"), (0.5, "f4"), (0.1, "f8")]
)
def test_the_smallest_dtype_loses_nothing(value, dtype, wrap, tmp_path):
    X = np.eye(3, 100)
    X[2, 99] = value
    matrix = write_matrix(tmp_path / "s", wrap(X), dtype="smallest")
    assert matrix.dtype == dtype
    assert_array_equal(matrix.to_numpy(), X)


def test_overwrite_spares_other_programs_stores_and_files_put_in_ours(tmp_path):
    zarr.create_group(tmp_path / "theirs")["X"] = np.eye(2)
    write_matrix(tmp_path / "ours", np.eye(2))
    (tmp_path / "ours" / "notes.txt").write_text("mine")
    for path in ("theirs", "ours", "ours/notes.txt"):
        with pytest.raises(FileExistsError, match="never replaced"):
            write_matrix(tmp_path / path, np.eye(3), overwrite=True)


class Refusing(MemoryFileSystem):
    protocol = "refusing"

    def isfile(self, path):
        raise PermissionError(f"Denied: {path} with {self.storage_options}")

    exists = isfile


@pytest.mark.parametrize("use", [open_matrix, lambda url, **o: write_matrix(url, np.eye(2), **o)])
def test_credentials_reach_no_message(use):
    fsspec.register_implementation("refusing", Refusing, clobber=True)
    url, options = "refusing://me:hunter2@box/a.csv?sig=hunter3", {"secret": "hunter4"}
    with pytest.raises(PermissionError, match=r"box/a\.csv") as caught:
        use(url, storage_options=options)
    assert "hunter" not in "".join(traceback.format_exception(caught.value))


def test_a_table_beyond_memory_is_cut_into_chunks_of_columns(tmp_path, monkeypatch):
    # These sizes are no options. At their real values, the table would have to be over 128 MB.
    monkeypatch.setattr(_write, "_CHUNK_BYTES", 2**15)
    monkeypatch.setattr(_spool, "_HELD_BYTES", 10_000)
    monkeypatch.setattr(_delimited, "_BLOCK_CHARACTERS", 5000)
    values = np.random.default_rng(0).normal(size=(300, 131)).round(2) + 0.001
    values[7, 130], values[200:250] = np.nan, 1
    pd.DataFrame(values).add_prefix("g").to_csv(tmp_path / "t.csv")
    written = write_matrix(tmp_path / "t.zarr", open_matrix(tmp_path / "t.csv"))
    array = zarr.open_array(tmp_path / "t.zarr", path="X")
    assert array.chunks == (60, 66)
    assert_array_equal(array[:], values)
    assert count_missing(written.source) == 1


def test_a_remote_name_that_is_a_pattern_is_refused_and_harms_no_other_store(tmp_path):
    folder, X = f"memory://{tmp_path.name}", np.eye(3)
    other = write_matrix(f"{folder}/run1.zarr", X)
    with pytest.raises(ValueError, match="Choose a name without"):
        write_matrix(f"{folder}/run[1].zarr", X, overwrite=True)
    assert_array_equal(other.to_numpy(), X)
    assert_array_equal(write_matrix(tmp_path / "run[1].zarr", X).to_numpy(), X)
