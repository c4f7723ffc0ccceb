"""Single-cell data: AnnData, and Cell Ranger's files."""

import gzip
import json
import shutil

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import io, sparse

from distsel import ForwardSVMSelector, ForwardSVMSelectorCV, hstack, open_matrix
from tests.any_estimator import counts

COUNTS = np.array([[4, 0, 0, 90], [0, 0, 7, 80], [1, 2, 0, 70]])
BARCODES, GENES = ["AA-1", "AC-1", "AG-1"], ["CD3E", "MS4A1", "NKG7", "CD3_antibody"]
KINDS = ["Gene Expression"] * 3 + ["Antibody Capture"]


@pytest.fixture
def cells():
    X, y = counts()
    obs = pd.DataFrame({"kind": pd.Categorical.from_codes(y, ["NA", "T"])})
    data = anndata.AnnData(sparse.csr_matrix(X), layers={"doubled": 2 * X})
    data.obs_names, data.var_names = [f"c{i}" for i in range(80)], [f"g{j}" for j in range(60)]
    data.obs["kind"] = obs.kind.array
    return data


def test_an_anndata_object_is_an_input_like_any_other(cells):
    for selector in (ForwardSVMSelector(3), ForwardSVMSelectorCV(3)):
        expected = selector.fit(open_matrix(counts()[0], counts=True), counts()[1]).selected_
        assert_array_equal(selector.fit(cells, cells.obs.kind).selected_, expected)
    assert_array_equal(selector.predict(cells[:, ::-1]), selector.predict(counts()[0]))
    with pytest.raises(ValueError, match="another order"):
        selector.fit(cells, cells.obs.kind[::-1])
    depth = pd.DataFrame({"depth": np.arange(80)}, cells.obs_names)[::-1]
    assert_array_equal(hstack([cells, depth])[:, "depth"].to_numpy().ravel(), np.arange(80))


def test_an_anndata_objects_layers_and_columns_can_be_named(cells):
    matrix = open_matrix(cells, array="doubled", label="kind")
    assert_array_equal(matrix.to_numpy(), 2 * counts()[0])
    assert (matrix.labels[:2].tolist(), matrix.sample_ids[0]) == (["NA", "T"], "c0")
    cells.raw = cells
    assert open_matrix(cells[:, :5], array="raw").shape == (80, 60)
    with pytest.raises(ValueError, match="'X', 'raw', 'doubled'"):
        open_matrix(cells, array="counts")


def test_a_backed_anndata_object_is_read_from_its_file(tmp_path):
    with h5py.File(tmp_path / "a.h5ad", "w") as file:
        anndata.io.write_elem(file, "X", sparse.csr_matrix(COUNTS))
        for name, names in (("obs", BARCODES), ("var", GENES)):
            anndata.io.write_elem(file, name, pd.DataFrame(index=pd.Index(names, dtype=object)))
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    assert_array_equal(open_matrix(backed).to_numpy(), COUNTS)
    with pytest.raises(TypeError, match="open_matrix"):
        ForwardSVMSelector(1).fit(backed, [0, 1, 1])


@pytest.mark.filterwarnings("ignore")
def test_early_anndata_tables_of_records_are_read(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    root["X"] = COUNTS
    root["obs"] = np.array(list(zip(BARCODES, "pqp", strict=True)), [("i", "S4"), ("label", "S1")])
    root["var"] = np.array([(gene, 1) for gene in GENES], [("index", "S12"), ("n", "i4")])
    matrix = open_matrix(tmp_path / "a.zarr")
    assert (matrix.feature_names.tolist(), matrix.labels.tolist()) == (GENES, list("pqp"))


@pytest.mark.filterwarnings("ignore")
def test_an_entry_of_uns_that_zarr_cannot_read_does_not_matter(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr")
    root["X"], root["uns/odd"] = COUNTS, np.zeros(2)
    for name, length in (("obs", 3), ("var", 4)):
        root.create_group(name, attributes={"_index": "i"})["i"] = np.arange(length)
    zarr.consolidate_metadata(root.store)
    for path in (tmp_path / "a.zarr/zarr.json", tmp_path / "a.zarr/uns/odd/zarr.json"):
        path.write_text(json.dumps(json.loads(path.read_text())).replace("float64", "novel"))
    assert_array_equal(open_matrix(tmp_path / "a.zarr").to_numpy(), COUNTS)


def write_folder(folder, prefix="", packed=".gz", old=False):
    folder.mkdir()
    rows = [[f"E{j}", gene, KINDS[j]][: 3 - old] for j, gene in enumerate(GENES)]
    opener = gzip.open if packed else open
    for name, lines in {
        "barcodes": BARCODES,
        ("features", "genes")[old]: map("\t".join, rows),
    }.items():
        with opener(folder / f"{prefix}{name}.tsv{packed}", "wt") as file:
            file.writelines(f"{line}\n" for line in lines)
    with opener(folder / f"{prefix}matrix.mtx{packed}", "wb") as file:
        io.mmwrite(file, sparse.coo_array(COUNTS.T))
    return folder


def write_hdf5(path, old=False):
    with h5py.File(path, "w") as file:
        group, stored = file.create_group("GRCh38" if old else "matrix"), sparse.csc_array(COUNTS.T)
        for name in ("data", "indices", "indptr", "shape"):
            group[name] = getattr(stored, name)
        group["barcodes"] = np.array(BARCODES, "S")
        group["gene_names" if old else "features/name"] = np.array(GENES, "S")
        if not old:
            group["features/feature_type"] = np.array(KINDS, "S")
    return path


def test_cell_rangers_output_gives_cells_by_genes(tmp_path):
    new = [
        write_folder(tmp_path / "a"),
        write_folder(tmp_path / "b", "GSM1_") / "GSM1_matrix.mtx.gz",
        shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a"),
        write_hdf5(tmp_path / "a.h5"),
    ]
    old = [write_folder(tmp_path / "c", packed="", old=True), write_hdf5(tmp_path / "c.h5", True)]
    for source in new + old:
        matrix, width = open_matrix(source), 3 if source in new else 4
        assert_array_equal(matrix.to_numpy(), COUNTS[:, :width])
        assert (matrix.sample_ids.tolist(), list(matrix.feature_names)) == (BARCODES, GENES[:width])
        assert matrix.source.sparse
    for source in new:
        assert_array_equal(open_matrix(source, array="Antibody Capture").to_numpy(), COUNTS[:, 3:])


def test_a_folder_whose_files_do_not_fit_is_refused(tmp_path):
    folder = write_folder(tmp_path / "a", packed="")
    (folder / "barcodes.tsv").write_text("AA-1\n")
    with pytest.raises(ValueError, match="3 cells, but 4 features and 1 barcodes"):
        open_matrix(folder)
    (folder / "barcodes.tsv").unlink()
    with pytest.raises(ValueError, match=r"needs barcodes\.tsv"):
        open_matrix(folder)
