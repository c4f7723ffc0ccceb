import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distsel import open_matrix
from distsel.engine import _spool
from distsel.io import Options, open_dataset
from distsel.io.tables import _delimited
from distsel.io.tables._cells import split_text

CLEAN = "id,status,g1,g2,g3\ns1,ill,1.5,20,-3\ns2,well,0.25,,6\ns3,ill,7,20,1200.5\n"
VALUES = [[1.5, 20, -3], [0.25, np.nan, 6], [7, 20, 1200.5]]


@pytest.fixture
def read(tmp_path):
    def read(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return open_matrix(tmp_path / name, **options)

    return read


def assert_clean(matrix):
    assert_array_equal(matrix.to_numpy(), VALUES)
    assert matrix.feature_names.tolist() == ["g1", "g2", "g3"]
    assert matrix.sample_ids.tolist() == ["s1", "s2", "s3"]
    assert matrix.labels.tolist() == ["ill", "well", "ill"]


def as_workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet(f"sheet {len(book.sheetnames) + 1}")
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


ROWS = [
    [
        float(cell) if cell[-1:].isdigit() and cell[0] not in "gs" else cell
        for cell in line.split(",")
    ]
    for line in CLEAN.splitlines()
]
SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"')
    .replace("0.25", '"0,25"')
    .replace("1200.5", '"1.200,5"'),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "minus sign": CLEAN.replace("-", "−"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n , , , , \n"),
    "title": "Study 12, second visit\n\n" + CLEAN,
    "padded title": "Study 12,,,,\nExported,2024,,,\n" + CLEAN,
    "comments": "# made by, say, R\n" + CLEAN + "# the end\n",
    "commented header": "# " + CLEAN,
    "units": CLEAN.replace("g3\n", "g3\n,,mg,-,(s)\n"),
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "padded cells": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("id,status", "ID,Status"),
    "empty corner": CLEAN[2:],
    "no corner": CLEAN[3:],
    "row numbers": "".join(f'"{i or ""}",{line}\n' for i, line in enumerate(CLEAN.splitlines())),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "NaN", "?", "#N/A", "null")},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(form, read):
    assert_clean(read(SAVED_AS[form], label="status"))


def test_gzip_another_encoding_and_workbooks_read_as_the_clean_file(read):
    assert_clean(read(gzip.compress(CLEAN.encode()), "t.CSV.gz", label="status"))
    assert_clean(read(CLEAN.encode("utf-16"), label="status", encoding="utf-16"))
    titled = [["Study 12"], [], *([None, *row] for row in ROWS)]
    assert_clean(read(as_workbook([["Read me"]], titled), "t.xlsx", label="status"))
    assert_clean(read(as_workbook(ROWS[:3], ROWS), "t.xlsx", label="status", array="Sheet 2"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("id,status,g1\n", "no rows"),
        (CLEAN + "s4,ill,1\n", "Line 5 has 3 cells, but the table has 5"),
        (CLEAN + "s4,ill,1,2,3,4\n", "Line 5 has 6 cells"),
        (CLEAN + "s4,ill,1,2O,3\n", "line 5, column 'g2' has '2O'"),
        (CLEAN + "s4,ill,1,-Inf,3\n", "Infinity: line 5, column 'g2'"),
        (CLEAN + 's4,"ill,1,2,3\n', "Line 5 opens a quote"),
        (CLEAN + 's4,ill,1,"2,5",3\n', "line 5, column 'g2' has '2,5'.*--decimal"),
        (CLEAN + "Total,,8,40,1\n", "'Total', sums up"),
        ("status;a;b\nx;1,234;5\ny;7;2\n", "Line 2 has '1,234'.*--decimal"),
        ("status,a,sex,site\nx,1.5,f,Rome\ny,2,m,Oslo\n", "columns 'sex', 'site'.*--drop"),
        ("status,a,,b\nx,1.5,2,3\ny,2,3,4\n", "Column 3 has values, but no name"),
        ("status,a,status\nx,1.5,2\ny,2,3\n", "Columns 1 and 3 are both named"),
        (CLEAN.replace("status", "state"), "no column 'status'.*'state'"),
        (CLEAN.replace("ill", "böse").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("BMI,status\n20,böse\n".encode("cp1252"), "--encoding"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a picture, not a table"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "a picture, not a table"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "must end in .gz"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, message, read):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(text, label="status")


@pytest.mark.parametrize(
    ("contents", "name", "message"),
    [
        (as_workbook(ROWS, ROWS), "t.xlsx", "2 sheets with data.*--array"),
        (as_workbook([*ROWS, ["s4", "ill", "=1+1", 2, 3]]), "t.xlsx", "formulas"),
        (CLEAN, "t.xlsx", "not a readable workbook"),
        (gzip.compress(CLEAN.encode())[:-12], "t.csv.gz", "cut short"),
        (CLEAN, "t.csv.gz", "damaged"),
    ],
    ids=["two sheets", "formula", "no workbook", "cut", "not packed"],
)
def test_a_bad_container_is_refused(contents, name, message, read):
    with pytest.raises(ValueError, match=message):
        read(contents, name, label="status")


def test_a_short_table_loads_no_library_that_it_does_not_need(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    script = "import sys, distsel; distsel.open_matrix(sys.argv[1], label=2); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.csv"], text=True)
    assert not {"pandas", "dask", "numba", "zarr", "sklearn"} & set(loaded.split())


def test_a_line_beyond_the_limit_is_refused(read):
    with pytest.raises(ValueError, match="limit of 268,435,456 characters"):
        read(gzip.compress(b"1," * 2**19) * 257, "t.csv.gz")


def test_a_sheet_beyond_the_limit_is_refused(read):
    far_corner = [*ROWS, *[[]] * 4000, {"XFD": 1}]
    with pytest.raises(ValueError, match="limit of 50,000,000 cells"):
        read(as_workbook(far_corner), "t.xlsx")


@pytest.mark.parametrize(
    "header", ["patient,a,b", "Sample ID,a,b", ",a,b", "a,b", "Unnamed: 0,a,b"]
)
def test_whole_numbers_are_ids_where_the_header_says_so(header, read):
    matrix = read(f"{header}\n7,.5,1\n8,.1,1\n12,.2,0\n")
    assert matrix.feature_names.tolist() == ["a", "b"]
    assert matrix.sample_ids.tolist() == ["7", "8", "12"]


@pytest.mark.parametrize("header", ["", "code,a,b\n"])
def test_other_leading_whole_numbers_need_a_decision(header, read):
    text = f"{header}7,.5,1\n8,.1,1\n12,.2,0\n"
    with pytest.raises(ValueError, match=r"--id.*--no-id"):
        read(text)
    assert read(text, id=1).shape == (3, 2)
    assert read(text, id=False).shape == (3, 3)


def test_ids_and_labels_are_no_features_wherever_they_stand(read):
    text = "a,Class,b,patient_id\n.5,0,1,1\n.1,1,1,2\n.2,1,0,3\n"
    assert read(text).labels.tolist() == [0, 1, 1]
    for matrix in (read(text), read(text, labels=list("xyx"))):
        assert matrix.feature_names.tolist() == ["a", "b"]


@pytest.mark.parametrize("names", [list(range(12)), [400.5 + 2 * j for j in range(12)]])
def test_a_header_of_numbers_is_no_sample(names, read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 12)), columns=names)
    assert_array_equal(read(frame.to_csv(index=False)).to_numpy(), frame)
    assert_array_equal(read(frame.to_csv(index=False, header=False)).to_numpy(), frame)


def test_odd_and_repeated_names_are_kept(read):
    matrix = read('id,NA,None,=1+1,基因,"a,\nb",NA\nx,1,2,3,4,5,6\n')
    assert matrix.feature_names.tolist() == ["NA", "None", "=1+1", "基因", "a,\nb", "NA (2)"]


def test_a_gene_table_has_its_labels_in_a_row(read):
    text = "gene,note,s1,s2,s3\nstatus,,ill,well,ill\ng1,a,1.5,.25,7\ng2,b,20,,20\nAFFX-1,c,1,1,1\n"
    options = {"features_in_rows": True, "label": "status"}
    assert_clean(read(text + "g3,d,-3,6,1200.5\n", drop=["NOTE", "AFFX*"], **options))
    with pytest.raises(ValueError, match="'Total', sums up"):
        read(text + "Total,,22.5,1.25,28\n", drop="note", **options)
    with pytest.raises(ValueError, match="Nothing to drop is named 'afx'"):
        read(text, drop=["note", "afx"], **options)


def test_groups_are_handed_back_and_are_no_feature(tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    dataset = open_dataset(tmp_path / "t.csv", Options(label="status", groups="g2"))
    assert dataset.groups.tolist() == ["20", "", "20"]
    assert dataset.matrix.feature_names.tolist() == ["g1", "g3"]


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ("1,-2", "i1"),
        ("1,200", "u1"),
        ("1,-200", "i2"),
        ("1,NA", "f4"),
        (".5,1", "f4"),
        (".1,1", "f8"),
    ],
)
def test_values_take_the_smallest_lossless_dtype(cells, dtype, read):
    assert read(f"a,b\n{cells}\n").dtype == dtype


@given(data=st.data())
def test_any_table_reads_back_across_blocks_and_the_temporary_file(data, tmp_path_factory):
    numbers = st.floats(allow_infinity=False) | st.integers(-300, 300)
    values = data.draw(st.lists(st.tuples(numbers, numbers, numbers), min_size=4, max_size=30))
    names = st.text('ab,;"\n\t é', max_size=4).map(lambda text: f"s{text}x")
    ids = [data.draw(names) for _ in values]
    separator = data.draw(st.sampled_from(",;\t"))
    quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]))
    path = tmp_path_factory.mktemp("any") / "table.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [["id", *"abc"], *([name, *row] for name, row in zip(ids, values, strict=True))]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(rows)
    # These sizes are no options. At their real values, each example would take over 128 MB.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_delimited, "_BLOCK_CHARACTERS", 150)
        patch.setattr(_delimited, "_HEAD_LINES", 3)
        patch.setattr(_spool, "_HELD_BYTES", 50)
        matrix = open_matrix(path, id="id", separator=separator, decimal=".")
    assert matrix.sample_ids.tolist() == ids
    assert_array_equal(matrix.to_numpy(), np.array(values, float))
    assert_array_equal(matrix[[3, 0, 3], [2, 0]].to_numpy(), np.array(values)[[3, 0, 3]][:, [2, 0]])


@given(st.text('1.,-e"\na', max_size=25))
@settings(max_examples=500)
def test_text_is_cut_as_the_csv_module_cuts_it(text):
    # `open_matrix` would refuse most of these texts as tables, before it shows their cells.
    reader = csv.reader(io.StringIO(f"{text}\nend\n"))
    rows, ends = zip(
        *(([cell.strip() for cell in row or [""]], reader.line_num) for row in reader), strict=True
    )
    if rows[-1] != ["end"] or ends[-2:-1] != (ends[-1] - 1,):
        with pytest.raises(ValueError, match=f"Line {(0, *ends)[-2] + 1} opens a quote"):
            split_text(f"{text}\n".encode(), ",", 1)
        return
    cells = split_text(f"{text}\n".encode(), ",", 1)
    assert [cells.row(i) for i in range(len(cells))] == list(rows[:-1])
    assert cells.lines.tolist() == [1, *(end + 1 for end in ends[:-2])]


def test_numbers_are_rounded_as_python_rounds_them(read):
    rng = np.random.default_rng(0)
    numbers = (rng.normal(size=5000) * 10.0 ** rng.integers(-8, 19, 5000)).tolist()
    cells = [format(x, form) for x in numbers for form in ("", ".7f", ".17e", ".16g")]
    cells += ["9007199254740993", "4503599627370497.5", "0.000000000000000000001234", "1E+22"]
    assert_array_equal(read("\n".join(cells)).to_numpy().ravel(), list(map(float, cells)))


def test_keep_is_the_opposite_of_drop(read):
    text = (
        "Protein IDs\tGene names\tPeptides\tLFQ intensity a\tLFQ intensity b\tReverse\tid\n"
        "P1;P2;P3\tA;B\t7\t100\t0\t\t0\nP4;P5\tC\t2\t50\t70\t+\t1\n"
    )
    proteins = read(text, features_in_rows=True, keep="LFQ intensity *")
    assert proteins.feature_names.tolist() == ["P1;P2;P3", "P4;P5"]
    assert_array_equal(proteins.to_numpy(), [[100, 50], [0, 70]])
    one = read(text, features_in_rows=True, keep=["lfq*", "P4*"], drop="* b")
    assert one.to_numpy().tolist() == [[50]]
    genes = read(CLEAN, label="status", keep=["g1", "g3"])
    assert (genes.feature_names.tolist(), genes.sample_ids[0]) == (["g1", "g3"], "s1")
    with pytest.raises(ValueError, match=r"Nothing to keep is named 'h\?'"):
        read(CLEAN, label="status", keep=["g1", "h?"])


def test_dropping_every_feature_is_refused(read):
    with pytest.raises(ValueError, match="is left"):
        read(CLEAN, label="status", drop="g*")
    with pytest.raises(ValueError, match="No feature is left"):
        read("gene,a,b\ng1,.5,1\ng2,1,2\n", features_in_rows=True, drop="g?")


def test_names_with_colons_make_no_libsvm_file(read):
    for header in ("IID 1:1000 1:2000", "1:1000 1:2000"):
        matrix = read(f"{header}\np 0 1\nq 2 1\n", "dosages.txt")
        assert matrix.feature_names.tolist() == ["1:1000", "1:2000"]
        assert matrix.to_numpy().tolist() == [[0, 1], [2, 1]]


def test_a_workbooks_numbers_have_no_decimal_mark(read):
    rows = [["id", "a", "b"], ["p", 1.234, "2,5"], ["q", 0.5, 1000]]
    for options in ({}, {"decimal": ","}):
        matrix = read(as_workbook(rows), "t.xlsx", **options)
        assert matrix.to_numpy().tolist() == [[1.234, 2.5], [0.5, 1000]]


def test_what_a_workbook_has_besides_its_table_does_not_matter(read):
    book, file = (
        openpyxl.load_workbook(io.BytesIO(as_workbook(ROWS, [["Sum", "=1+1"]]))),
        io.BytesIO(),
    )
    book.worksheets[0]["XFD1000000"].font = openpyxl.styles.Font(bold=True)
    book.save(file)
    assert_clean(read(file.getvalue(), "t.xlsx", label="status"))


def test_ids_after_row_numbers_are_no_feature(read):
    text = ",eid,g\n0,1000,.5\n1,1007,.25\n2,1014,.75\n"
    with pytest.raises(ValueError, match="'eid', holds distinct whole numbers"):
        read(text)
    assert read(text, id="eid").feature_names.tolist() == ["g"]
    assert read(text, id=False).feature_names.tolist() == ["eid", "g"]
