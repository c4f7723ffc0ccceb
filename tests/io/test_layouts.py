"""The tables of well-known programs are read with no options."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from distsel import hstack, open_matrix

VALUES = [[1, 40], [2, 50], [3, 60]]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text.replace("|", "\t"))
        return tmp_path / name

    return write


GCT = "#1.2\n2|3\nName|Description|a|b|c\nTP53|a gene|1|2|3\n7|na|40|50|60\n"
GEO = (
    '!Series_title|"A study; of, things"\n'
    + '!Series_summary|"More"\n' * 150
    + '\n!Sample_title|"one"|"two"|"three"\n!Sample_source_name_ch1|"lung"|"lung"|"skin"\n'
    '!Sample_characteristics_ch1|"state: ill"|"age: 50"|"state: NA"\n'
    '!Sample_characteristics_ch1|"age: 40"|"state: well"|""\n!series_matrix_table_begin\n'
    '"ID_REF"|"a"|"b"|"c"\n"TP53"|1|2|3\n7|40|50|60\n!series_matrix_table_end\n'
)
GENE_TABLES = {
    "GCT": GCT,
    "GCT from a spreadsheet": GCT.replace("1.2", "1.2||||").replace("2|3\nN", "2|3|||\nN"),
    "GCT 1.3": "#1.3\n2|3|2|1\nid|x|y|a|b|c\ndose|na|na|5|5|9\nTP53|p|1|1|2|3\n7|q|2|40|50|60\n",
    "featureCounts": '# Program:featureCounts; Command:"featureCounts" "-a"\n'
    "Geneid|Chr|Start|End|Strand|Length|a|b|c\n"
    "TP53|1;1;1;1|5;20;30;50|9;25;40;60|+;+;+;+|30|1|2|3\n7|2;2|1;9|4;12|-;-|8|40|50|60\n",
    "HTSeq": "|a|b|c\nTP53|1|2|3\n7|40|50|60\n__no_feature|9|9|9\n__ambiguous|1|0|0\n",
    "HTSeq, sorted": "gene|a|b|c\n__ambiguous|9|9|9\nTP53|1|2|3\n7|40|50|60\n",
    "cBioPortal": "Hugo_Symbol|Entrez_Gene_Id|a|b|c\nTP53|7157|1|2|3\n|7|40|50|60\n",
    "cBioPortal, by number": "Entrez_Gene_Id|a|b|c\nTP53|1|2|3\n7|40|50|60\n",
    "cBioPortal assays": "ENTITY_STABLE_ID|NAME|DESCRIPTION|a|b|c\nTP53|x||1|2|3\n7|y||40|50|60\n",
    "cBioPortal, with units": "Hugo Symbol|a|b|c\n|TPM|TPM|TPM\nTP53|1|2|3\n7|40|50|60\n",
    "GEO": GEO,
}


@pytest.mark.parametrize("options", [{}, {"features_in_rows": True}])
@pytest.mark.parametrize("layout", GENE_TABLES)
def test_a_gene_table_gives_samples_by_genes(layout, options, write):
    matrix = open_matrix(write("t.txt", GENE_TABLES[layout]), **options)
    assert (list(matrix.sample_ids), list(matrix.feature_names)) == (list("abc"), ["TP53", "7"])
    assert matrix.to_numpy().tolist() == VALUES


def test_the_user_can_say_that_genes_are_the_samples(write):
    assert open_matrix(write("t", GENE_TABLES["cBioPortal"]), features_in_rows=False).shape == (
        2,
        3,
    )


@pytest.mark.parametrize("line", ["ill ill well", "0 0 1", "1\t1\t2", "x x\ny"])
def test_a_cls_file_gives_the_classes_in_order(line, write):
    labels = write("t.cls", f"3 2 1\n#ill well\n{line}\n")
    assert open_matrix(write("t.gct", GCT), labels=labels).labels.tolist() == ["ill", "ill", "well"]


def test_doubts_about_gct_and_cls_files_are_named(write):
    with pytest.warns(UserWarning, match="code 0 is read as 'ill'"):
        matrix = open_matrix(write("t.gct", GCT), labels=write("t.cls", "3 2 1\n# ill well\n1 0 0"))
    assert matrix.labels.tolist() == ["well", "ill", "ill"]
    with pytest.raises(ValueError, match="lists 2 samples"):
        open_matrix(write("t.gct", GCT), labels=write("t.cls", "3 2 1\n# ill well\n0 1"))
    with pytest.warns(UserWarning, match="says that it has 2 rows, but has 1"):
        open_matrix(write("t.gct", GCT.partition("7|")[0]))


def test_rows_about_the_samples_can_be_the_label(write):
    geo = write("GSE1_series_matrix.txt", GEO)
    assert open_matrix(geo, label="state").labels.tolist() == ["ill", "well", None]
    assert list(open_matrix(geo, label="!Sample_source_name_ch1").labels) == [
        "lung",
        "lung",
        "skin",
    ]
    with pytest.raises(ValueError, match="They are 'state', 'age', '!Sample_title'"):
        open_matrix(geo, label="!Sample_characteristics_ch1")
    counts = write("counts.csv", "id,g\nthree,1\none,2\n")
    assert open_matrix(counts, labels=geo, label="state").labels.tolist() == [None, "ill"]
    assert list(open_matrix(write("t", GENE_TABLES["GCT 1.3"]), label="dose").labels) == [5, 5, 9]


def test_a_clinical_table_is_matched_by_its_sample_ids(write):
    clinical = write(
        "data_clinical_sample.txt",
        "#Patient|Sample|Stage\n#Who|Which|How far\n#STRING|STRING|STRING\n#1|1|1\n"
        "PATIENT_ID|SAMPLE_ID|STAGE\np|c|Stage II\np|b|[Not Available]\nq|a|Stage I\nr|z\n",
    )
    matrix = open_matrix(write("t", GENE_TABLES["cBioPortal"]), labels=clinical)
    assert matrix.labels.tolist() == ["Stage I", None, "Stage II"]


def test_htseqs_files_of_one_sample_each_are_one_matrix(write, tmp_path):
    for name, (first, second) in zip("abc", VALUES, strict=True):
        genes = [f"TP53|{first}\n", f"MYC|{second}\n"][:: -1 if name == "b" else 1]
        write(f"{name}.counts", "".join(genes) + "__no_feature|7\n")
    matrix = open_matrix(tmp_path / "*.counts", labels=write("y.csv", "c,p\nb,q\na,q\n"))
    assert (matrix.to_numpy().tolist(), matrix.labels.tolist()) == (VALUES, list("qqp"))
    write("d.counts", "TP53|1\n__no_feature|7\n")
    with pytest.raises(ValueError, match="only one has 'MYC'"):
        open_matrix(tmp_path / "*.counts")


def test_a_raw_tables_pedigree_is_no_feature(write):
    rows = "f 1 0 0 1 2 0 NA\nf 2 0 0 2 1 1 2\ng 1 0 0 2 -9 2 0\ng 2 0 0 1 0 2 0\n"
    matrix = open_matrix(write("t.raw", f"FID IID PAT MAT SEX PHENOTYPE v_A w_C\n{rows}"))
    assert matrix.sample_ids.tolist() == ["f_1", "f_2", "g_1", "g_2"]
    assert matrix.feature_names.tolist() == ["v_A", "w_C"]
    assert_array_equal(matrix.labels, [2, 1, np.nan, np.nan])


@pytest.mark.parametrize("header", ["", "#FID|IID|PC1|PC2\n", "FID IID PC1 PC2\n"])
def test_principal_components_open_as_a_matrix(header, write):
    components = open_matrix(write("t.eigenvec", f"{header}7 12 0.5 -9\n7 11 0.25 1\n"))
    genes = open_matrix(write("t.csv", "id,a,b,c\n11,0,0,0\n12,0,0,0\n"))
    joined = hstack([genes, components])
    assert joined.feature_names.tolist() == ["a", "b", "c", "PC1", "PC2"]
    assert_array_equal(joined[:, 3:].to_numpy(), [[0.25, 1], [0.5, np.nan]])


def test_several_tables_share_their_options(write):
    genes = write("genes.csv", "id,status,g1,g2\na,ill,.5,1\nb,well,.25,2\n")
    sites = write("sites.csv", "id,m1,note\nb,.75,x\na,1.5,y\n")
    matrix = open_matrix([genes, sites], label="status", drop=["note", "g2"])
    assert matrix.feature_names.tolist() == ["g1", "m1"]
    assert matrix.to_numpy().tolist() == [[0.5, 1.5], [0.25, 0.75]]
    assert matrix.labels.tolist() == ["ill", "well"]
    with pytest.raises(ValueError, match="None of the files has a column 'kind'"):
        open_matrix([genes, sites], label="kind", drop=["note", "status"])
    with pytest.raises(FileNotFoundError, match="matches"):
        open_matrix(genes.with_name("*.tsv"))
