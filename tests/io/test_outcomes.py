"""Numbers and survival as labels, from every kind of file, and through stores and joins."""

import json

import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy.io import savemat

from distsel import hstack, open_matrix, write_matrix
from distsel.io import Options, open_dataset
from tests.identity.cohorts import write_bed

IDS = ["s1", "s2", "s3", "s4", "s5"]
GENES = pd.DataFrame({"g1": [0.5, 1, 2, 3, 4], "g2": [7.5, 5, 6, 2, 1]}, IDS).rename_axis("sample")
CLINIC = pd.DataFrame(
    {
        "months": [12.5, 0, np.nan, 40, 7],
        "dead": [1, 0, 1, np.nan, 1],
        "height": [1.5, -0.25, 2, np.nan, 1e-5],
    },
    GENES.index,
)
BOTH = GENES.join(CLINIC)
SURVIVAL = {"time": "months", "event": "dead"}


def assert_survival(matrix, rows=slice(None)):
    assert matrix.labels.dtype.names == ("event", "time")
    assert_array_equal(matrix.labels["time"], np.array([12.5, 0, np.nan, np.nan, 7])[rows])
    assert_array_equal(matrix.labels["event"], np.array([True, False, False, False, True])[rows])


def write_geo(path):
    facts = [[f'"{name}: {value}"' for value in column] for name, column in CLINIC.items()]
    lines = [
        '!Series_title\t"A study"',
        *("\t".join(["!Sample_characteristics_ch1", *row]) for row in facts),
    ]
    table = GENES.T.to_csv(sep="\t", index_label="ID_REF")
    path.write_text("\n".join([*lines, "!series_matrix_table_begin", table]))


def write_arff(path):
    head = "".join(f"@attribute {name} numeric\n" for name in BOTH)
    path.write_text(
        f"@relation r\n{head}@data\n{BOTH.to_csv(header=False, index=False, na_rep='?')}"
    )


def write_h5ad(path, table, obs):
    # anndata cannot write pandas 3's strings.
    data = anndata.AnnData(table, obs)
    data.obs.index, data.var.index = table.index.astype(object), table.columns.astype(object)
    data.write_h5ad(path)


ARRAYS = {"X": GENES.to_numpy(), **{name: column.to_numpy() for name, column in CLINIC.items()}}
WRITERS = {
    "plain.csv": BOTH.to_csv,
    "german.csv": lambda path: BOTH.to_csv(path, sep=";", decimal=","),
    "in-rows.csv": lambda path: BOTH.T.to_csv(path, index_label="gene"),
    "table.parquet": BOTH.to_parquet,
    "table.xlsx": BOTH.to_excel,
    "table.arff": write_arff,
    "arrays.npz": lambda path: np.savez(path, **ARRAYS),
    "arrays.mat": lambda path: savemat(path, ARRAYS),
    "cells.h5ad": lambda path: write_h5ad(path, GENES, CLINIC),
    "series_matrix.txt": write_geo,
}
BESIDE = ("arrays.npz", "arrays.mat", "cells.h5ad", "series_matrix.txt")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_numbers_and_survival_that_are_no_features(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    options = {"features_in_rows": True} if name == "in-rows.csv" else {}
    survival = open_matrix(path, **SURVIVAL, drop=() if name in BESIDE else "height", **options)
    assert_survival(survival)
    numbers = open_matrix(
        path, label="height", drop=() if name in BESIDE else ["months", "dead"], **options
    )
    assert_array_equal(numbers.labels, CLINIC.height)
    for matrix in (survival, numbers):
        assert_array_equal(matrix.to_numpy(), GENES)


def test_survival_comes_from_objects_too():
    assert_survival(open_matrix(BOTH, **SURVIVAL))
    assert_survival(open_matrix(anndata.AnnData(GENES, CLINIC.astype(str)), **SURVIVAL))
    assert_survival(open_matrix(GENES, labels=CLINIC[::-1], **SURVIVAL))
    assert open_matrix(BOTH, labels=CLINIC, **SURVIVAL).shape == (5, 3)
    records = np.array([(3, True), (4, False)], dtype=[("days", int), ("status", bool)])
    assert open_matrix(GENES[:2], labels=records).labels.tolist() == [(True, 3.0), (False, 4.0)]
    with pytest.raises(ValueError, match="two fields"):
        open_matrix(GENES[:2], labels=records.astype([("days", int), ("status", int)]))


def test_a_cbioportal_table_is_matched_by_id_and_its_columns_leave_the_data(tmp_path):
    (tmp_path / "clinical.txt").write_text(
        "#Patient\tStatus\tMonths\tSite\n#STRING\tSTRING\tNUMBER\tSTRING\n#1\t1\t1\t1\n"
        "PATIENT_ID\tOS_STATUS\tOS_MONTHS\tSITE\ns5\t1:DECEASED\t7\tRome\ns4\t\t40\tNA\n"
        "s3\t1:DECEASED\t[Not Available]\tOslo\ns2\t0:LIVING\t0\tOslo\ns1\t1:DECEASED\t12.5\tRome\n"
        "other\t0:LIVING\t-1\tOslo\n"
    )
    GENES.assign(OS_MONTHS=CLINIC.months, outcome=1).to_csv(tmp_path / "data.csv")
    named = {"time": "os_months", "event": "os_status", "strata": "site"}
    dataset = open_dataset(
        tmp_path / "data.csv", Options(labels=tmp_path / "clinical.txt", **named)
    )
    assert_survival(dataset.matrix)
    assert dataset.matrix.feature_names.tolist() == ["g1", "g2"]
    assert dataset.groupings["strata"].tolist() == ["Rome", "Oslo", "Oslo", None, "Rome"]


def test_plink_phenotypes_lack_people_and_show_their_coding_in_all_rows(tmp_path):
    bed, pheno = write_bed(tmp_path / "c.bed", n=4), tmp_path / "pheno.txt"
    pheno.write_text(
        "FID IID age ill bmi\n1002 1002 61 1 -9\n1001 1001 -9 1 22.5\n1004 1004 50 -9 0\n"
        "7 7 9 2 1\n"
    )
    labels = open_matrix(bed, labels=pheno, time="age", event="ill").labels
    assert_array_equal(labels["time"], [np.nan, 61, np.nan, np.nan])
    assert not labels["event"].any()
    assert_array_equal(
        open_matrix(bed, labels=pheno, label="bmi").labels, [22.5, np.nan, np.nan, 0]
    )


@pytest.fixture
def survival(tmp_path):
    def read(events, times="1 2 3", name="status", **options):
        table = {"time": times.split(), name: events.split(","), "g": [0.5, 1, 2]}
        pd.DataFrame(table, IDS[:3]).to_csv(tmp_path / "data.csv")
        return open_matrix(
            tmp_path / "data.csv", **{"time": "time", "event": name} | options
        ).labels

    return read


@pytest.mark.parametrize(
    ("events", "options"),
    [
        *[(coding, {}) for coding in ("1,0,1", "2,1,2", "1.0,0.0,1", "TRUE,FALSE,true", "T,F,T")],
        *[(coding, {}) for coding in ("Dead,alive,DEAD", "yes,No,Y", "Relapse,censored,death")],
        ("1:Recurred/Progressed,0:DiseaseFree,1:Recurred/Progressed", {}),
        ("dead,alive,dead", {"name": "censoring"}),
        ("1,0,1", {"missing": 0}),
        ("0,1,0", {"name": "CNSR", "event_value": 0}),
        ("1,2,3", {"event_value": [1, "3"]}),
        ("DOD,NED,dod", {"event_value": "DOD"}),
    ],
)
def test_events_are_read_as_people_code_them(survival, events, options):
    assert survival(events, **options).tolist() == [(True, 1), (False, 2), (True, 3)]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ("0,1,2", {}, "'0', '1', '2'.*--event-value"),
        ("-1,1,1", {}, "--event-value"),
        ("dead,alive,lost", {}, "'lost'.*--missing"),
        ("dead,1,2", {}, "--event-value"),
        ("1,0,1", {"name": "censored"}, "by its name"),
        ("yes,no,no", {"name": "is_alive"}, "by its name"),
        ("1,0,1", {"event_value": "dead"}, "no value 'dead'"),
        ("1,0,1", {"times": "1 -2 3"}, "negative.*'-2'"),
        ("1,0,1", {"times": "1 inf 3"}, "'time'.*'inf'"),
        ("1,0,1", {"times": "2020-01-31 >5 3"}, "'2020-01-31', '>5'"),
        ("1,0,1", {"event": None}, "both --time and --event"),
        ("1,0,1", {"label": "g"}, "not both"),
        ("1,0,1", {"event": "TIME"}, "cannot both"),
        ("1,0,1", {"event": "dead"}, "no column 'dead'"),
    ],
)
def test_doubtful_survival_is_refused_with_the_cause(survival, events, options, message):
    with pytest.raises(ValueError, match=message):
        survival(events, **options)


def test_an_outcome_has_the_notation_of_its_table(tmp_path):
    (path := tmp_path / "data.csv").write_text("id;y;g\na;1.200;0,5\nb;856;1,25\n")
    assert open_matrix(path).labels.tolist() == [1200, 856]
    path.write_text("id;y;g\na;1.200;5\nb;856;5\n")
    with pytest.raises(ValueError, match="--decimal"):
        open_matrix(path)
    cells = ["2.5", "2.50", ".5", "1e-3", "0.001", *(f"{i}.25" for i in range(20))]
    path.write_text("y,g\n" + "".join(f"{cell},0.5\n" for cell in cells))
    assert open_matrix(path).labels.tolist() == list(map(float, cells))


def test_survival_stays_through_stores_slices_and_joins(tmp_path):
    matrix = open_matrix(BOTH, **SURVIVAL)
    stored = write_matrix(tmp_path / "s", matrix)
    other = GENES.add_suffix("b")[::-1]
    for same in (stored, open_matrix(stored), hstack([other, stored]), hstack([matrix, stored])):
        assert_survival(same)
    assert_survival(stored[[4, 2, 0]], [4, 2, 0])
    assert_survival(open_matrix(tmp_path / "s", time="time", event="event"))
    assert_array_equal(open_matrix(tmp_path / "s", label="event").labels, [1, 0, np.nan, np.nan, 1])
    frame = CLINIC.rename(columns={"months": "time", "dead": "event"})[::-1]
    assert_survival(write_matrix(tmp_path / "t", GENES, labels=frame))
    with pytest.raises(ValueError, match="disagree"):
        hstack([stored, open_matrix(BOTH.assign(months=3), **SURVIVAL)])
    with pytest.raises(ValueError, match="survival"):
        hstack([stored, open_matrix(BOTH, label="height")])


def test_only_a_store_with_survival_is_closed_to_earlier_releases(tmp_path):
    write_matrix(tmp_path / "s", open_matrix(BOTH, **SURVIVAL))
    assert_array_equal(
        write_matrix(tmp_path / "n", GENES, labels=CLINIC.height).labels, CLINIC.height
    )
    assert [zarr.open(tmp_path / name).attrs["distsel"]["format"] for name in "sn"] == [2, 1]


def test_info_describes_each_kind_of_outcome(command):
    BOTH.to_csv("data.csv")
    command("convert data.csv s.zarr --time months --event dead")
    assert (
        "survival: 2 events, 1 censored, times from 0 to 12.5 (median 7); 2 without" in command.said
    )
    about = json.loads(command("info s.zarr --json"))
    assert (about["outcome"]["events"], about["classes"], about["unlabelled"]) == (2, {}, 2)
    assert "a number from -0.25 to 2 (median 0.75" in command("info data.csv --label height")


def test_a_file_can_say_that_many_whole_numbers_are_classes(command):
    codes = np.arange(42) // 2
    table = pd.DataFrame({"g": codes + 0.5}, [f"s{i}" for i in range(42)])
    table.assign(label=codes).to_csv("open.csv")
    table.assign(label=codes.clip(1)).to_csv("twenty.csv")
    table.assign(Class=codes).to_csv("named.csv")
    obs = table.assign(label=pd.Categorical(codes))[["label"]]
    write_h5ad("cells.h5ad", table, obs)
    command("convert cells.h5ad cells.zarr")
    kinds = {"open.csv": "whole numbers"}
    for name in ("open.csv", "twenty.csv", "named.csv", "cells.h5ad", "cells.zarr"):
        outcome = json.loads(command(f"info {name} --json"))["outcome"]
        assert outcome["kind"] == kinds.get(name, "classes")
    assert hstack([open_matrix("cells.zarr")[:9], table[:9]]).labels_are_classes
    assert open_matrix(table.join(obs)).labels_are_classes
    assert not open_matrix("cells.zarr", labels=codes).labels_are_classes
