import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from distsel import open_matrix
from distsel.io import Options, read_covariates


@pytest.fixture
def read(tmp_path):
    def read(cells, **options):
        (tmp_path / "c.tsv").write_text("x\n" + "\n".join(cells), encoding="utf-8")
        matrix = open_matrix(np.zeros((len(cells), 1)))
        return read_covariates(tmp_path / "c.tsv", matrix, Options(**options))[0]

    return read


def test_ways_of_typing_a_value_are_one_level(read):
    table = read(["Bern", "Orléans", "orléans.", "Orle\u0301ans", "Ｏｒｌéａｎｓ", "bern"])
    assert table.feature_names.tolist() == ["x=Orléans"]
    assert_array_equal(table.to_numpy().ravel(), [0, 1, 1, 1, 1, 0])


def test_genotypes_that_differ_in_letter_case_are_kept_apart(read):
    table = read(["AA", "Aa", "aa", "Aa"])
    assert table.feature_names.tolist() == ["x=Aa", "x=aa"]
    assert_array_equal(table.to_numpy(), [[0, 0], [1, 0], [0, 1], [1, 0]])


def test_the_decimal_option_settles_a_doubtful_column_and_no_other(read):
    with pytest.raises(ValueError, match=r"column 'x' has '1,250'.*--decimal"):
        read(['"1,250"', "3", "4"])
    assert read(['"1,250"', "3", "4"], decimal=",").to_numpy()[0] == 1.25
    assert read(['"1,250"', "3", "4"], decimal=".").to_numpy()[0] == 1250
    assert read(["1.5", "3", "4"], decimal=",").to_numpy()[0] == 1.5


TABLE = "sample,age,site\nb,50.5,Oslo\nc,61,Rome\na,47,None\nd,33,Oslo\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "Visit 2\n\n" + TABLE,
        "# exported, by hand\n" + TABLE,
        "Details,Values,\n" + TABLE,
        "Details,Values,Values\n" + TABLE,
        "Sample,Measured,Measured\n" + TABLE,
        TABLE.replace("site\n", "site\n,years,\n"),
        TABLE.replace(",", ";").replace(".", ","),
        "".join(f"{i or ''},{line}\n" for i, line in enumerate(TABLE.splitlines())),
        "".join(f"{line},{i or 'patient_id'}\n" for i, line in enumerate(TABLE.splitlines())),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_covariates(text, tmp_path):
    (tmp_path / "c.csv").write_text(text)
    matrix = open_matrix(pd.DataFrame(np.eye(4), list("abcd")))
    table, _ = read_covariates(tmp_path / "c.csv", matrix, Options())
    assert table.feature_names.tolist() == ["age", "site=Oslo", "site=Rome"]
    assert_array_equal(table.to_numpy(), [[47, 0, 0], [50.5, 1, 0], [61, 0, 1], [33, 1, 0]])


def test_ids_are_no_covariates_where_the_data_has_none(tmp_path):
    (tmp_path / "c.csv").write_text("FID IID age\n7 7 50\n9 9 61\n")
    with pytest.raises(ValueError, match="the data has none"):
        read_covariates(tmp_path / "c.csv", open_matrix(np.eye(2)), Options())
