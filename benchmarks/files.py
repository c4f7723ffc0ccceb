"""Reading files: the public ones against their own libraries, and the commands' speed."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from _common import best_time, load, print_row, run_parts, threads
from scipy import io, sparse
from scipy.io.arff import loadarff
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import distsel
from distsel.engine import Job, place_columns

SHAPES = {"tall": (100_000, 1000), "wide": (500, 200_000)}
FORMAT_SHAPES = [(150, 600), (250_000, 12), (60, 40_000)]
DISTSEL = [sys.executable, "-m", "distsel"]
SELECT_K_BEST = """
import sys, pandas as pd
from sklearn.feature_selection import SelectKBest
X = pd.read_csv(sys.argv[1]); y = X.pop("label")
print(SelectKBest(k=10).fit(X, y).get_feature_names_out())
"""
# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(*command):
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), 5)[0]


def seconds_and_megabytes(*command):
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, *command])
    return time.perf_counter() - start, int(peak) // 1000


def write_csv(path, n_rows, n_columns):
    """Normal values with seven decimals, as R would write them: 10.5 bytes a cell."""
    rng = np.random.default_rng(0)
    cells = [f"{value:.7f}" for value in rng.normal(size=n_columns + 100_000)]
    text, ends = ",".join(cells), np.cumsum([0] + [len(cell) + 1 for cell in cells])
    with path.open("w") as file:
        print('"","label"', *(f'"g{j}"' for j in range(n_columns)), sep=",", file=file)
        for row, start in enumerate(rng.integers(100_000, size=n_rows)):
            values = text[ends[start] : ends[start + n_columns] - 1]
            print(f'"s{row}","{"ab"[row % 2]}",{values}', file=file)
        file.flush()
        os.fsync(file.fileno())


def convert(arguments, shape):
    print_row("file", "MB", "convert, s", "peak MB", "read_csv, s", "peak MB", header=True)
    n_rows, n_columns = SHAPES[shape]
    with tempfile.TemporaryDirectory() as folder:
        path, store = Path(folder, "table.csv"), Path(folder, "table.zarr")
        for rows in (n_rows // 10, n_rows):
            write_csv(path, rows, n_columns)
            ours = seconds_and_megabytes(*DISTSEL, "convert", path, store)
            shutil.rmtree(store)
            script = f"import pandas; pandas.read_csv({str(path)!r}, low_memory={shape == 'tall'})"
            peer = () if arguments.no_peer else seconds_and_megabytes(sys.executable, "-c", script)
            print_row(f"{rows:,} x {n_columns:,}", path.stat().st_size // 10**6, *ours, *peer)


def beds(_):
    """Each chromosome has its own copy of the .fam. The beds hold no data, and take no room."""
    from bed_reader import open_bed

    n_people, n_variants = 500_000, 30_000
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"chr{c}.bed") for c in range(1, 23)]
        people = "".join(f"F{i} I{i} 0 0 {1 + i % 2} {1 + i % 3 // 2}\n" for i in range(n_people))
        for c, path in enumerate(paths, 1):
            path.with_suffix(".fam").write_text(people)
            lines = (f"{c}\trs{c}_{j}\t0\t{100 * j + 1}\tA\tG\n" for j in range(n_variants))
            path.with_suffix(".bim").write_text("".join(lines))
            path.write_bytes(b"\x6c\x1b\x01")
            os.truncate(path, 3 + n_variants * n_people // 4)
        print_row("opening", "seconds", header=True)
        print_row("one bed", best_time(lambda: distsel.open_matrix(paths[0]), 2)[0])
        print_row("22 beds", best_time(lambda: distsel.open_matrix(paths), 2)[0])
        peer = best_time(lambda: [open_bed(path).properties for path in paths], 1)[0]
        print_row("22 beds, with bed-reader", peer)


def multiply(slot, vectors):
    if "statistics" not in slot.notes:
        slot.notes["statistics"] = slot.data.summarize()[0]
    return slot.data.product(vectors, slot.notes["statistics"])


def pass_rate(matrix, n_vectors, keep):
    """Cells a second, in 10⁹, once the statistics are known."""
    vectors = np.random.default_rng(0).integers(-(2**15), 2**15, (n_vectors, len(matrix)), np.int16)
    with threads(1), Job("pass") as job:
        placement, _ = place_columns(job, matrix.source, 200, keep=keep)
        seconds, _ = best_time(lambda: placement.map("pass", multiply, vectors), 4)
    return round(np.prod(matrix.shape) / seconds / 1e9, 1)


def passes(_):
    """10⁹ hard calls, of which 1% are missing. Streamed files are in the page cache."""
    from bed_reader import to_bed

    rng = np.random.default_rng(0)
    print_row("samples", "matrix", "kept", "kept, 6 vectors", "streamed", header=True)
    for n_people in (50_000, 500_000):
        calls = rng.choice(np.int8([0, 1, 2, -127]), (100, n_people), p=[0.5, 0.4, 0.09, 0.01])
        calls = np.tile(calls, (10**9 // calls.size, 1)).T
        with tempfile.TemporaryDirectory() as folder:
            to_bed(Path(folder, "a.bed"), calls)
            np.save(Path(folder, "a.npy"), np.maximum(calls, -1, out=calls))
            bed = distsel.open_matrix(Path(folder, "a.bed"))
            matrices = {
                "bed": bed,
                "bed, 99% of the samples": bed[rng.random(n_people) < 0.99],
                "bed, 50% of the samples": bed[rng.random(n_people) < 0.5],
                "bed, shuffled": bed[rng.permutation(n_people)],
                "store": distsel.write_matrix(Path(folder, "a.zarr"), bed),
                "int8 npy": distsel.open_matrix(Path(folder, "a.npy"), missing=-1),
            }
            for name, matrix in matrices.items():
                rates = (pass_rate(matrix, *case) for case in [(1, True), (6, True), (1, False)])
                print_row(f"{n_people:,}", name, *rates)


def start(arguments):
    print_row("command", "seconds", header=True)
    print_row("distsel --help", seconds(*DISTSEL, "--help"))
    X, y = load(arguments.data, "colon_alon")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "colon.csv")
        pd.DataFrame(X).add_prefix("g").assign(label=y).to_csv(path, index=False)
        print_row("distsel select -k 10", seconds(*DISTSEL, "select", path, "-k", "10"))
        print_row("pandas and SelectKBest", seconds(sys.executable, "-c", SELECT_K_BEST, path))


def write(_):
    import zarr

    X = np.random.default_rng(0).random((1000, 100_000), np.float32)
    print_row("writing 400 MB", "seconds", header=True)
    with tempfile.TemporaryDirectory() as folder:
        paths = (Path(folder, str(number)) for number in range(9))
        print_row("write_matrix", best_time(lambda: distsel.write_matrix(next(paths), X))[0])
        layout = {"chunks": (1000, 2084), "compressors": [zarr.codecs.Crc32cCodec()]}
        seconds, _ = best_time(lambda: zarr.create_array(next(paths), data=X, **layout))
        print_row("zarr.create_array, same layout", seconds)


def saved_forms(X):
    """X in each format: the file's name, how it is written, and how it is usually read."""
    import h5py

    frame = pd.DataFrame(X).add_prefix("g")
    few = sparse.csr_matrix(X * (X > 1.6))
    counts, holes = (frame.abs() * 20).astype(int), frame.mask(frame > 1)
    y = np.arange(len(X)) % 2

    def write_arff(path):
        attributes = "".join(f"@attribute {name} numeric\n" for name in frame)
        rows = frame.to_csv(index=False, header=False)
        path.write_text(f"@relation x\n{attributes}@data\n{rows}")

    def write_h5ad(path):
        with h5py.File(path, "w") as file:
            for name, length in zip(("obs", "var"), X.shape, strict=True):
                file[f"{name}/_index"] = np.arange(length).astype("S")
                file[name].attrs["_index"] = "_index"
            for part in ("data", "indices", "indptr"):
                file[f"X/{part}"] = getattr(few, part)
            file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": X.shape})

    def read_h5ad(path):
        with h5py.File(path) as file:
            parts = tuple(file[f"X/{part}"][:] for part in ("data", "indices", "indptr"))
            names = [file[f"{name}/_index"].asstr()[:] for name in ("obs", "var")]
            return sparse.csr_array(parts, X.shape).tocsc(), names

    read_csv = partial(pd.read_csv, low_memory=len(X) > X.shape[1])
    yield "csv", partial(frame.to_csv, index=False), read_csv
    yield "counts.csv", partial(counts.to_csv, index=False), read_csv
    yield "holes.csv", partial(holes.to_csv, index=False, na_rep="NA"), read_csv
    yield "savetxt.txt", partial(np.savetxt, X=X), np.loadtxt
    yield "parquet", frame.to_parquet, lambda path: pd.read_parquet(path).to_numpy()
    yield "counts.parquet", counts.to_parquet, lambda path: pd.read_parquet(path).to_numpy()
    yield "npz", partial(np.savez, X=X), lambda path: np.load(path)["X"]
    yield "mat", partial(io.savemat, mdict={"X": X}), io.loadmat
    yield "svm", lambda path: dump_svmlight_file(few, y, str(path)), load_svmlight_file
    yield "h5ad", write_h5ad, read_h5ad
    if X.size <= 10**5:
        yield "arff", write_arff, loadarff
        yield (
            "xlsx",
            partial(frame.to_excel, index=False),
            partial(pd.read_excel, engine="calamine"),
        )


def formats(arguments):
    """The usual reader's time over that of opening a file and reading all of its values."""

    def read(path):
        return distsel.open_matrix(path, id=False).source.read()

    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for shape in FORMAT_SHAPES:
            X = np.random.default_rng(0).normal(size=shape).round(5)
            for name, write, peer in saved_forms(X):
                if not (path := folder / f"{len(X)}.{name}").exists():
                    write(path)
                if name in (arguments.formats or [name]):
                    ours, theirs = (best_time(partial(f, path), 2)[0] for f in (read, peer))
                    rows.setdefault(name, []).append(f"{theirs / ours:.2g} ({1e3 * ours:,.1f} ms)")
    print_row("file", *("{:,} x {:,}".format(*shape) for shape in FORMAT_SHAPES), header=True)
    for name, cells in rows.items():
        print_row(name, *cells, *[""] * (len(FORMAT_SHAPES) - len(cells)))


def references(folder):
    """Each public file, the options that read it, and its values and labels by another route."""
    exactly = {"float_precision": "round_trip"}
    golub = pd.read_csv(folder / "golub.csv", index_col=0, **exactly)
    yield "golub.csv", {"features_in_rows": True}, golub.T, None
    cancer = pd.read_csv(folder / "actual.csv", index_col=0).cancer
    options = {"id": "Gene Accession Number", "drop": ["call", "Gene Description"]}
    options |= {"features_in_rows": True, "labels": folder / "actual.csv"}
    for name in ("data_set_ALL_AML_train.csv", "data_set_ALL_AML_independent.csv"):
        table = pd.read_csv(folder / name).select_dtypes("number").T
        yield name, options, table, cancer[table.index.astype(int)]
    table = pd.read_csv(folder / "wpbc.data", header=None, na_values="?", **exactly)
    yield "wpbc.data", {"id": 1, "label": 2}, table.iloc[:, 2:], table[1]
    for name in ("ionosphere.arff", "diabetes.arff", "labor.arff", "vote.arff"):
        records, about = loadarff(StringIO((folder / name).read_text().replace("'", "")))
        *features, label = about.names()
        columns = [
            records[feature]
            if level is None
            else np.where(records[feature] == b"?", np.nan, records[feature] == level.encode())
            for feature in features
            for level in about[feature][1] or [None]
        ]
        yield name, {}, np.transpose(columns), records[label].astype(str)
    yield "heart_scale", {}, *load_svmlight_file(folder / "heart_scale")
    colon = io.loadmat(folder / "colon.mat", squeeze_me=True)
    yield "colon.mat", {}, colon["data"], colon["class"]
    with np.load(folder.parent / "matrices" / "dexter.npz") as dexter:
        options = {"labels": folder / "dexter_train.labels", "n_features": 20_000}
        yield "dexter_train.data", options, *(dexter[key][~dexter["is_test"]] for key in "Xy")
    try:
        import anndata
    except ImportError:
        print("Install anndata to check the h5ad file too.", file=sys.stderr)
    else:
        cells = anndata.read_h5ad(folder / (name := "10x_pbmc68k_reduced.h5ad"))
        yield name, {"label": "bulk_labels"}, cells.X, cells.obs.bulk_labels


def public(arguments):
    print_row("file", "shape", "dtype", "same values", "same labels", header=True)
    for name, options, X, y in references(arguments.data / "files"):
        matrix = distsel.open_matrix(arguments.data / "files" / name, **options)
        X = X.toarray() if sparse.issparse(X) else X
        same = np.array_equal(matrix.to_numpy(), X, equal_nan=True)
        labels = "none" if y is None else np.array_equal(matrix.labels, y)
        print_row(name, "{:,} x {:,}".format(*matrix.shape), matrix.dtype, same, labels)


def configure(parser):
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--formats", nargs="+", help="only these rows of the part `formats`")
    parser.add_argument("--keep", type=Path, help="a folder that keeps its files between runs")


if __name__ == "__main__":
    parts = {
        "public": public,
        "tall": lambda arguments: convert(arguments, "tall"),
        "wide": lambda arguments: convert(arguments, "wide"),
        "beds": beds,
        "passes": passes,
        "formats": formats,
        "start": start,
        "write": write,
    }
    run_parts(__doc__, parts, configure)
