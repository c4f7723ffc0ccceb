"""The tables of well-known programs, which need no options."""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import IO

from distsel.io.tables._numbers import is_number

Row = list[str]


@dataclass(frozen=True)
class KnownLayout:
    """Patterns see a row as its first cells with a tab after each, in any letter case.

    Attributes
    ----------
    header : matches the header's leading columns, none of which holds measurements. Its group
        `id` names the rows, and `spare` those where that is empty.
    first_line : matches the first line of the file.
    """

    name: str
    header: str
    features_in_rows: bool = True
    first_line: str = ""


PLINK = KnownLayout(
    "a PLINK table",
    r"(#?FID\t)?(?P<id>#?IID)\t(SID\t)?(PAT\tMAT\t(SEX\t(?=PHENOTYPE\t))?)?",
    features_in_rows=False,
)
GCT = KnownLayout("GCT", r"(?P<id>[^\t#\d][^\t]*|)\t[^\t]*\t", first_line=r"#1\.2\t")
# Its second line says how many columns and rows are annotations.
GCT_1_3 = KnownLayout("GCT", r"(?P<id>[^\t#\d][^\t]*|)\t", first_line=r"#1\.3\t")
GEO = KnownLayout("a GEO series matrix", r"(?P<id>ID_REF)\t", first_line=r"!(Series|Sample)_")
FEATURE_COUNTS = KnownLayout(
    "featureCounts' table", r"(?P<id>Geneid)\tChr\tStart\tEnd\tStrand\tLength\t"
)
_KNOWN = (
    PLINK,
    GCT,
    GCT_1_3,
    GEO,
    FEATURE_COUNTS,
    KnownLayout(
        "a cBioPortal matrix",
        r"(?P<id>Hugo_Symbol|Entrez_Gene_Id|Composite\.Element\.REF|ENTITY_STABLE_ID)\t"
        r"((?P<spare>Entrez_Gene_Id)\t)?"
        r"((Hugo_Symbol|Cytoband|NAME|DESCRIPTION|URL|TRANSCRIPT_ID|GENE_SYMBOL|PHOSPHOSITES?)\t)*",
    ),
)
# What PLINK calls the columns after FID and IID, in the files that may lack a header.
PLINK_COLUMNS = {".eigenvec": "PC", ".cov": "COVAR", ".covar": "COVAR"}
PLINK_COLUMNS |= dict.fromkeys((".phe", ".phen", ".pheno"), "PHENO")
PLINK_MISSING = (-9, "NONE")
# HTSeq's table has no header. It is known by its tallies of the reads that fit no gene.
_TALLIES = ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
HTSEQ_TALLIES = frozenset(start + name for name in _TALLIES for start in ("__", "X__"))


@dataclass(frozen=True)
class Match:
    """A known layout in one file.

    Attributes
    ----------
    header, start : the row of the header, and the first row of data.
    id, spare_id : the columns that name the rows.
    n_leading : how many columns hold no measurements.
    annotations : rows that describe the samples, by name.
    n_rows : how many rows of data the file says that it has.
    """

    layout: KnownLayout
    header: int
    start: int
    id: int
    spare_id: int | None
    n_leading: int
    annotations: dict[str, Row]
    n_rows: int | None


def recognise(rows: dict[int, Row]) -> Match | None:
    """The known layout of a file that begins with these rows, if it has one."""
    lines = {
        i: "".join(f"{cell}\t" for cell in row[:12]).replace(" ", "_") for i, row in rows.items()
    }
    for layout in _KNOWN:
        if not re.match(layout.first_line, next(iter(lines.values()), ""), re.I):
            continue
        for i, line in lines.items():
            # Row numbers may stand before a header, and titles above it, but no row of data.
            margin = "" if layout.first_line else r"\t*"
            if found := re.match(margin + layout.header, line, re.I):
                return _describe(layout, i, found, rows)
            if margin and line[0] != "#" and sum(map(is_number, rows[i][:12])) > 1:
                break
    return None


def _describe(layout: KnownLayout, header: int, found: re.Match, rows: dict[int, Row]) -> Match:
    id = found.string.count("\t", 0, found.start("id"))
    spare = id + 1 if found.groupdict().get("spare") else None
    n_leading = found[0].count("\t")
    annotations: dict[str, Row] = {}
    n_below, n_rows = 0, None
    if layout is GEO:
        annotations = _geo_annotations([r for r in rows.values() if r[0].startswith("!Sample_")])
    elif layout in (GCT, GCT_1_3):
        sizes = [int(n) for n in " ".join(list(rows.values())[1]).split() if n.isdecimal()]
        if len(sizes) < (2 if layout is GCT else 4):
            raise ValueError("The second line of a GCT file must give its size.")
        n_rows = sizes[0]
        if layout is GCT_1_3:
            n_leading, n_below = 1 + sizes[2], sizes[3]
            below = [row for i, row in rows.items() if 0 < i - header <= n_below]
            annotations = {
                row[0]: ["" if cell == "-666" else cell for cell in row] for row in below
            }
    return Match(layout, header, header + 1 + n_below, id, spare, n_leading, annotations, n_rows)


def _geo_annotations(rows: list[Row]) -> dict[str, Row]:
    """Each "name: value" characteristic by its name, and each other row by its own."""
    annotations: dict[str, Row] = {}
    for row in rows:
        for j, cell in enumerate(row if row[0].startswith("!Sample_characteristics") else ()):
            name, colon, value = cell.partition(":")
            if colon:
                annotations.setdefault(name.strip(), [""] * len(row))[j] = value.strip()
    titles = [row[0] for row in rows]
    return annotations | {row[0]: row for row in rows if titles.count(row[0]) == 1}


def plink_names(suffix: str, rows: list[Row]) -> Row | None:
    """A header for a file that has none, if its suffix and its first two columns are PLINK's."""
    if suffix == ".fam":
        return ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
    if suffix not in PLINK_COLUMNS or (width := min(map(len, rows))) < 3:
        return None
    if len({row[1] for row in rows}) < len({row[0] for row in rows}) == len(rows):
        return None
    return ["FID", "IID", *(f"{PLINK_COLUMNS[suffix]}{j}" for j in range(1, width - 1))]


def read_cls(file: IO[str]) -> Row:
    """GenePattern's classes: their counts, their names, and then each sample's name or code."""
    lines = [words for line in file if (words := line.replace("#", " ", 1).split())]
    if len(lines) < 3 or not lines[0][0].isdecimal():
        raise ValueError("A CLS file of classes has three lines: counts, names, and the classes.")
    names, cells = lines[1], [cell for line in lines[2:] for cell in line]
    codes, numbers = list(dict.fromkeys(cells)), list(map(str, range(len(names))))
    if len(cells) != int(lines[0][0]) or len(codes) > len(names):
        raise ValueError(f"It lists {len(cells)} samples in {len(codes)} classes, not as it says.")
    if set(codes) <= set(names):
        return cells
    if set(codes) <= set(numbers) and codes != numbers[: len(codes)]:
        message = f"In the CLS file, code 0 is read as {names[0]!r}, as GenePattern does."
        warnings.warn(f"{message} GSEA would give the first sample that name.", stacklevel=2)
        codes = numbers
    return [names[codes.index(cell)] for cell in cells]
