import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from distsel import FisherDiscriminant, open_matrix
from distsel.data import as_block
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
    def in_column(labels, header="label,a", **options):
        rows = [f"{label},{i}.5" for i, label in enumerate(labels)]
        (tmp_path / "data.csv").write_text("\n".join([header, *rows]))
        return open_matrix(tmp_path / "data.csv", **options)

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
        "ill,s3\nwell,s2\nill,s1\n",
        "s9,well\ns3,ill\ns2,well\ns1,ill\n",
        "Study 12, second visit\n# from the ward\n\nsample,kind\ns3,ill\ns2,well\ns1,ill\n",
        "Details,Values\nsample,kind\ns3,ill\ns2,well\ns1,ill\nEnd of list\n",
        ",,\n,sample,kind\n,s3,ill\n,s2,well\n,s1,ill\n",
        "sample\tdiagnosis\tnote\ns3\till\ns2\twell\tfasting\ns1\till\n",
        "FID IID kind\nf s3 ill\nf s2 well\nf s1 ill\n",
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
        ("sample\ns1\ns2\ns3\n", "no column of labels"),
        ("FID IID\nf s1\nf s2\nf s3\n", "no column of labels"),
        ("s1 s1\ns2 s2\ns3 s3\n", "no column of labels"),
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
    assert (dataset.groups.tolist(), dataset.matrix.labels.tolist()) == (
        ["Rome", "Oslo"],
        [0, 1],
    )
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


def test_na_is_missing_unless_the_user_or_the_file_says_otherwise(in_column):
    cells = ["NA", "N/A", "[Not Available]", "", "#REF!", "None", "null"]
    assert in_column(cells).labels.tolist() == [*[None] * 5, "None", "null"]
    assert in_column(["NA", "EU", "?"], na_is_class=True).labels.tolist() == ["NA", "EU", None]
    assert_array_equal(in_column(["1", "NA", "2.0", "null"]).labels, [1, np.nan, 2, np.nan])
    assert in_column(['"EU"', "NA", '"NA"'], '"label","a"').labels.tolist() == ["EU", None, "NA"]


def test_a_file_that_quotes_every_cell_says_nothing_about_na(tmp_path):
    (tmp_path / "t.csv").write_text('"label","a"\n"EU","5"\n"NA","NA"\n')
    matrix = open_matrix(tmp_path / "t.csv")
    assert matrix.labels.tolist() == ["EU", None]
    assert_array_equal(matrix.to_numpy(), [[5], [np.nan]])


def test_the_users_marks_are_missing_in_cells_and_labels(tmp_path, in_column):
    (tmp_path / "t.csv").write_text("label,a\n1,0.5\nUnknown,n.d.\n2,99\n99.0,1\n")
    matrix = open_matrix(tmp_path / "t.csv", missing=["unknown", "n.d.", 99])
    assert_array_equal(matrix.labels, [1, np.nan, 2, np.nan])
    assert_array_equal(
        as_block(matrix.to_numpy(), matrix.source).to_float().ravel(), [0.5, np.nan, np.nan, 1]
    )
    assert in_column(["0", "1", "0"], missing=0).labels.tolist() == [0, 1, 0]
    assert in_column(["-1", "1"], missing=-1).labels.tolist() == [-1, 1]


def test_codes_that_are_one_number_stay_apart(in_column):
    assert in_column(["01", "1", "2"]).labels.tolist() == ["01", "1", "2"]
    assert in_column(["3.1", "3.10"]).labels.tolist() == ["3.1", "3.10"]
    assert in_column(["1", "1.0", "2"]).labels.tolist() == [1, 1, 2]


@pytest.mark.parametrize("classes", [["null", "NA"], ["01", "1"], ["3,1", "3,10"], ["Aa", "aa"]])
@pytest.mark.parametrize("dtype", ["category", "string", "bytes"])
def test_what_has_a_type_is_never_parsed_again(classes, dtype, tmp_path):
    values = [text.encode() for text in classes] if dtype == "bytes" else pd.array(classes, dtype)
    frame = pd.DataFrame({"id": [b"p", b"q"], "a": [0.5, 1], "kind": values})
    frame.to_parquet(tmp_path / "t.parquet")
    np.savez(tmp_path / "t.npz", X=np.eye(2), kind=np.array(classes, "S"), sample_ids=[b"p", b"q"])
    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.npz"):
        matrix = open_matrix(source, label="kind")
        assert (matrix.labels.tolist(), matrix.sample_ids.tolist()) == (classes, ["p", "q"])
    frame[::-1][["id", "kind"]].to_parquet(tmp_path / "labels.parquet")
    matrix = open_matrix(frame[["id", "a"]], labels=tmp_path / "labels.parquet")
    assert matrix.labels.tolist() == classes


def test_a_fit_leaves_out_the_files_unlabelled_samples(in_column):
    matrix = in_column(["a", "a", "", "b", "b"])
    with pytest.warns(UserWarning, match="1 of the samples have no label"):
        assert FisherDiscriminant().fit(matrix, matrix.labels).classes_.tolist() == ["a", "b"]


def test_row_numbers_never_outrank_the_labels_files_ids(labelled):
    data = "id,p\n1,.1\n2,.2\n3,.3\n"
    text = '"","patient","kind"\n"1",3,"c"\n"2",1,"a"\n"3",2,"b"\n'
    assert labelled(text, data).matrix.labels.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="not in the labels file: '2'"):
        labelled(text.replace(',2,"b"', ',7,"b"'), data)


def test_one_label_a_line_may_have_spaces(labelled):
    labels = ["very ill", "not ill", "very ill"]
    assert labelled("\n".join(labels)).matrix.labels.tolist() == labels


@pytest.mark.parametrize("header", ['"","eid"', "No.,ID", "index,id", ",animal"])
def test_row_numbers_lose_to_ids_that_match_as_well(header, labelled):
    text = f"{header},kind\n1,3,c\n2,2,b\n3,1,a\n"
    assert labelled(text, "id,p\n1,.1\n2,.2\n3,.3\n").matrix.labels.tolist() == ["a", "b", "c"]


def test_ids_that_cannot_be_told_from_others_or_from_labels_are_refused(labelled):
    data = "id,p\n" + "".join(f"{i},.{i}\n" for i in range(1, 7))
    with pytest.raises(ValueError, match="'family_id', 'sample_id' may hold the IDs"):
        labelled("family_id,sample_id,y\n" + "".join(f"{i},{7 - i},a\n" for i in range(1, 7)), data)
    with pytest.raises(ValueError, match="no column of labels"):
        labelled("".join(f"other{i}\n" for i in range(6)), data)
