import numpy as np
import pytest
from numpy.testing import assert_array_equal

from distsel import open_matrix
from distsel.io import Options, read_covariates


@pytest.fixture
def read(tmp_path):
    def read(cells, **options):
        (tmp_path / "c.tsv").write_text("x\n" + "\n".join(cells), encoding="utf-8")
        matrix = open_matrix(np.zeros((len(cells), 1)))
        return read_covariates(tmp_path / "c.tsv", matrix, Options(**options))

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
