"""PLINK 2's files, against the values that were written and against plink2's own."""

import pickle
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from pgenlib import PgenWriter

from distsel import open_matrix
from distsel.data import StoreError

N, WIDTH = 23, 5
ALLELES = np.random.default_rng(0).integers(0, 2, (WIDTH, N, 2)).astype(np.int32)
ALLELES[1, 3] = ALLELES[4, 22] = -9
COUNTS = np.maximum(ALLELES.sum(axis=2), -1).astype(np.int8).T


def write_pgen(path, values=ALLELES, alt="C", first=0, phased=False):
    dosages = values.dtype.kind == "f"
    options = {"dosage_present": dosages, "hardcall_phase_present": phased}
    counts = [2] * (WIDTH - 1) + [2 + alt.count(",")]
    with PgenWriter(bytes(path), N, WIDTH, False, max(counts), **options) as writer:
        for row, count in zip(values, counts, strict=True):
            if dosages:
                writer.append_dosages(row)
            else:
                writer.append_alleles(row.ravel(), phased, count)
    alts = ["C"] * (WIDTH - 1) + [alt]
    lines = [f"1\t{10 * j + 10}\trs{j}\tA\t{a}\n" for j, a in enumerate(alts, first)]
    path.with_suffix(".pvar").write_text("##source=x\n#CHROM\tPOS\tID\tREF\tALT\n" + "".join(lines))
    path.with_suffix(".psam").write_text("#IID\tSEX\n" + "".join(f"p{i}\t1\n" for i in range(N)))
    return path


@pytest.mark.parametrize("phased", [False, True])
def test_hard_calls_are_packed_counts_of_alt(tmp_path, phased):
    matrix = pickle.loads(pickle.dumps(open_matrix(write_pgen(tmp_path / "a.pgen", phased=phased))))
    np.testing.assert_array_equal(matrix.to_numpy(), COUNTS, strict=True)
    np.testing.assert_array_equal(matrix[5:14, [4, 1]].to_numpy(), COUNTS[5:14, [4, 1]])
    assert matrix.variants[0].tolist() == ("1", 10, "rs0", "C", "A")
    assert matrix.source.block_cell_bytes == 0.25
    assert matrix.labels is None


def test_dosages_are_floats(tmp_path):
    dosages = np.where(COUNTS < 0, -9, COUNTS).T.astype(np.float32, order="C")
    dosages[2, 7] = 1.25
    matrix = open_matrix(write_pgen(tmp_path / "a.pgen", dosages))
    expected = np.where(dosages < 0, np.nan, dosages).T
    np.testing.assert_array_equal(matrix[::-1].to_numpy(), expected[::-1], strict=True)


def test_alternative_alleles_are_counted_together(tmp_path):
    alleles = ALLELES.copy()
    alleles[-1, ::2] *= np.where(alleles[-1, ::2] > 0, 2, 1)
    matrix = open_matrix(write_pgen(tmp_path / "a.pgen", np.sort(alleles), alt="T,G"))
    np.testing.assert_array_equal(matrix.to_numpy(), COUNTS)
    assert matrix.variants["effect_allele"][-1] == "G,T"


def test_a_pattern_with_compressed_variants_and_one_psam(tmp_path):
    for i in (1, 2):
        pvar = write_pgen(tmp_path / f"chr{i}.pgen", first=i * WIDTH).with_suffix(".pvar")
        with pa.output_stream(f"{pvar}.zst", compression="zstd") as file:
            file.write(pvar.read_bytes())
        pvar.unlink()
    (tmp_path / "chr1.psam").unlink()
    matrix = open_matrix(tmp_path / "chr*.pgen")
    np.testing.assert_array_equal(matrix.to_numpy(), np.hstack([COUNTS, COUNTS]))


@pytest.mark.parametrize(
    ("header", "line", "has_families"),
    [
        ("#FID\tIID\tSEX\tPHENO1\n", "f{0}\tp{0}\t1\t{1}\n", True),
        ("## a remark\n#IID SID status height\r\n", "p{0} 0 {1} 170\r\n", False),
        ("", "f{0} p{0} 0 0 2 {1}\n", True),
    ],
)
def test_the_first_phenotype_is_the_label(tmp_path, header, line, has_families):
    path, status = write_pgen(tmp_path / "a.pgen"), ["NA", "-9", "0", *"12" * 10]
    path.with_suffix(".psam").write_text(header + "".join(map(line.format, range(N), status)))
    matrix = open_matrix(path)
    np.testing.assert_array_equal(matrix.labels, [np.nan] * 3 + [1, 2] * 10)
    assert matrix.sample_ids[4] == "p4"
    assert (matrix.family_ids is not None) == has_families
    if "height" in header:
        assert set(open_matrix(path, label="height").labels) == {170}


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        (".psam", lambda text: text + b"extra\t1\n", "not a readable PLINK 2"),
        (".psam", lambda text: text + b"extra\n", "'extra' has 1 fields"),
        (".pvar", lambda text: text + b"1\t99\trs9\tA\tC\n", "not a readable PLINK 2"),
        (".pvar", lambda text: text + b"1\t99\n", "a.pvar cannot be read"),
        (".pgen", lambda text: text[:-2], "not a readable PLINK 2"),
        (".pgen", lambda text: b"", "not a readable PLINK 2"),
    ],
)
def test_files_that_do_not_fit_are_refused(tmp_path, ending, change, message):
    path = write_pgen(tmp_path / "a.pgen")
    path.with_suffix(ending).write_bytes(change(path.with_suffix(ending).read_bytes()))
    with pytest.raises(ValueError, match=message):
        open_matrix(path)


def test_a_pgen_is_pinned(tmp_path):
    matrix = open_matrix(path := write_pgen(tmp_path / "a.pgen"))
    path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(StoreError, match="has changed"):
        matrix.to_numpy()


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
def test_plink2s_bed_of_the_same_people_is_the_same_matrix(tmp_path):
    matrix = open_matrix(write_pgen(tmp_path / "a.pgen"))
    options = ["--pfile", "a", "--make-bed", "--out", "b", "--memory", "640"]
    subprocess.run(["plink2", *options], cwd=tmp_path, check=True, capture_output=True)
    bed = open_matrix(tmp_path / "b.bed")
    np.testing.assert_array_equal(matrix.to_numpy(), bed.to_numpy())
    np.testing.assert_array_equal(matrix.variants, bed.variants)
