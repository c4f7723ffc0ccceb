import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from distsel import FisherDiscriminant, open_matrix
from distsel.io import Options, open_dataset

GENES = "gene,s1,s2,s3\ng1,1.5,2,3\ng2,4,5,6\n"


@pytest.fixture
def labelled(tmp_path):
    def labelled(text, data=GENES, **options):
        (tmp_path / "data.csv").write_text(data)
        (tmp_path / "labels.txt").write_text(text)
        options = Options(features_in_rows=data == GENES, labels=tmp_path / "labels.txt", **options)
        return open_dataset(tmp_path / "data.csv", options)

    return labelled


@pytest.fixture
def in_column(tmp_path):
    def in_column(labels, header="label,a"):
        rows = [f"{label},{i}.5" for i, label in enumerate(labels)]
        (tmp_path / "data.csv").write_text("\n".join([header, *rows]))
        return open_matrix(tmp_path / "data.csv")

    return in_column


@pytest.mark.parametrize(
    "text",
    [
        "sample,kind\ns3,ill\ns1,ill\ns9,well\ns2,well\n",
        "s3\till\ns1\till\ns2\twell\n",
        "kind;sample\nill;S3\nill;S1\n\nwell;S2\n",
        'Second visit\n\n"","x"\n"s2","well"\n"s1","ill"\n"s3","ill"\n',
        "kind\ns2,well\ns1,ill\ns3,ill\n",
        "id,age,diagnosis\ns2,50,well\ns1,61,ill\ns3,47,ill\n",
        "ill\nwell\nill\n",
        "kind\nill\nwell\nill\n",
    ],
)
def test_a_second_file_is_matched_by_id_or_else_by_line(text, labelled):
    assert labelled(text).matrix.labels.tolist() == ["ill", "well", "ill"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s1,a\ns2,b\ns4,a\n", "1 of the 3 samples are not in the labels file: 's3'"),
        ("s1,a\ns2,b\ns3,a\ns2,a\n", "repeated in the labels file: 's2'"),
        ("id,p,q\ns1,a,b\ns2,a,b\ns3,b,b\n", "--label"),
        ("a\nb\na\nb\n", "4 labels for 3 rows"),
        ("s1\ns2\ns3\n", "no column of labels"),
        ("label\na\nb\n", "2 labels for 3 rows"),
    ],
)
def test_labels_that_do_not_pair_off_are_refused(text, message, labelled):
    with pytest.raises(ValueError, match=message):
        labelled(text)


def test_labels_with_ids_are_never_matched_by_position(labelled):
    with pytest.raises(ValueError, match="the data has none"):
        labelled("s2,a\ns1,b\n", data="p,q\n.1,2\n.2,3\n")


def test_the_labels_file_gives_groups_and_its_columns_are_no_features(labelled):
    text, data = "id,site,sick\nb,Oslo,1\na,Rome,0\n", "id,p,sick\na,.1,0\nb,.2,1\n"
    dataset = labelled(text, data, groups="site")
    assert (dataset.groups.tolist(), dataset.matrix.labels.tolist()) == (["Rome", "Oslo"], [0, 1])
    assert dataset.matrix.feature_names.tolist() == ["p"]


def test_a_series_is_matched_by_its_index():
    frame = pd.DataFrame({"a": [1, 2]}, index=["p", "q"])
    assert open_matrix(frame, labels=pd.Series({"q": 0, "p": 1})).labels.tolist() == [1, 0]


def test_spellings_of_one_class_are_one_class(in_column):
    with pytest.warns(UserWarning, match="'Tumor', 'tumor', 'tumor.' are read as one"):
        labels = in_column(["Tumor", "tumor ", "normal", " Tumor", "tumor."]).labels
    assert labels.tolist() == ["Tumor", "Tumor", "normal", "Tumor", "Tumor"]
    with pytest.raises(ValueError, match="'Aa', 'aa' differ only"):
        in_column(["Aa", "aa", "Aa"])


def test_na_is_a_name_unless_the_file_shows_otherwise(in_column):
    assert in_column(["NA", "None", "", "?"]).labels.tolist() == ["NA", "None", None, None]
    assert_array_equal(in_column(["1", "NA", "2.0"]).labels, [1, np.nan, 2])
    assert in_column(['"EU"', "NA"], '"label","a"').labels.tolist() == ["EU", None]
    assert in_column(['"EU"', '"NA"'], '"label","a"').labels.tolist() == ["EU", "NA"]


def test_a_fit_leaves_out_the_files_unlabelled_samples(in_column):
    matrix = in_column(["a", "a", "", "b", "b"])
    with pytest.warns(UserWarning, match="1 of the samples have no label"):
        assert FisherDiscriminant().fit(matrix, matrix.labels).classes_.tolist() == ["a", "b"]
