"""A linear model's variants as a polygenic score, in files that PLINK 2 reads."""

from __future__ import annotations

import re
import warnings
from contextlib import ExitStack
from os import PathLike
from typing import Any

import numpy as np

from distsel._messages import some
from distsel.identity import plain_chromosome
from distsel.io import Location, atomic_output
from distsel.report._models import find_class, positive_class

SCORE_FILE, FREQUENCY_FILE = "score.tsv", "score.afreq"
_LOCUS_COLUMN = 8
# PLINK cuts a line at any white space, and a spreadsheet would run a formula.
_USABLE_ID = re.compile(r"[^\s=+\-@]\S*")


def write_score(
    model: Any,
    path: str | PathLike[str],
    *,
    positive: Any = None,
    overwrite: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> None:
    """Write a linear selector's variants and their weights, with the PGS Catalog's column names.

    `plink2 --score PATH header` takes the file. Beside it, with the suffix .afreq, are the training
    data's frequencies for `--read-freq`. With those, PLINK's sums are the model's scores, less a
    constant and the covariates' part.

    Parameters
    ----------
    model : a selector that was fitted on genotypes, or loaded
    path : path or fsspec URL, such as "score.tsv"
    positive : optional
        The class that a high score points to. By default, of two it is that of `distsel predict`,
        and of more the last. Each of many classes also has a column of its own.
    overwrite : bool, default=False
    storage_options : dict, optional
        Passed to fsspec, for a URL.
    """
    texts, url = score_files(model, positive), Location(path, storage_options).url
    urls = {SCORE_FILE: url, FREQUENCY_FILE: re.sub(r"\.(tsv|txt)$", "", url) + ".afreq"}
    with ExitStack() as drafts:
        for name, text in texts.items():
            draft = atomic_output(urls[name], overwrite=overwrite, storage_options=storage_options)
            location = Location(drafts.enter_context(draft), storage_options)
            location.fs.pipe_file(location.path, text.encode())


def has_score(model: Any) -> bool:
    """Whether a model is linear, and knows its variants."""
    return (
        hasattr(model, "variants_in_") and hasattr(model, "scale_") and hasattr(model, "weights_")
    )


def score_files(model: Any, positive: Any = None) -> dict[str, str]:
    """The text of `write_score`'s two files, by their usual names. The best variant comes first."""
    if not has_score(model):
        raise ValueError(
            f"This {type(model).__name__} has no score. That needs a linear selector that predicts,"
            " and was fitted on genotypes with alleles, such as PLINK's."
        )
    columns = model.selected_[model.variants_in_["effect_allele"][model.selected_] != ""]
    variants = model.variants_in_[columns]
    places = np.sort(model.selected_).searchsorted(columns)
    chromosomes = [plain_chromosome(name) for name in variants["chromosome"]]
    # PLINK scores a haploid call once, though its files count it twice.
    is_haploid = np.isin(chromosomes, ("Y", "MT"))
    units = np.where(is_haploid & (model.training_quartiles_[-1, places] > 1), 2, 1)
    frequencies = model.model_.mean[places] / np.where(is_haploid, units, 2)
    weights, of_classes = _weights(model, model.model_.slopes[:, places] * units, positive)
    loci = list(map(_locus, variants))
    ids = _ids(model, columns, loci)

    effect, other = variants["effect_allele"], variants["other_allele"]
    # VCF Zarr counts a site's alternative alleles together. The same is said by the other allele.
    is_turned = np.array(["," in alleles for alleles in effect], bool)
    signs = np.where(is_turned, -1, 1)
    score = {
        "rsID": ids,
        "effect_allele": np.where(is_turned, other, effect),
        "effect_weight": signs * weights,
        "other_allele": np.where(is_turned, effect, other),
        "chr_name": chromosomes,
        "chr_position": variants["position"],
        "allelefrequency_effect": np.where(is_turned, 1 - frequencies, frequencies),
        "locus_name": loci,
        **{name: signs * values for name, values in of_classes.items()},
    }
    afreq = _frequency_table(variants, frequencies, ids, loci)
    return {SCORE_FILE: _as_text(score), FREQUENCY_FILE: _as_text(afreq)}


def _frequency_table(
    variants: np.ndarray, frequencies: np.ndarray, ids: list[str], loci: list[str]
) -> dict[str, Any]:
    """The columns of an .afreq. Alleles that were counted together share their frequency evenly."""
    effect, other = variants["effect_allele"], variants["other_allele"]
    shares = []
    for alleles, frequency in zip(effect, frequencies.tolist(), strict=True):
        n_alleles = alleles.count(",") + 1
        shares.append(",".join([repr(frequency / n_alleles)] * n_alleles))
    table: dict[str, Any] = {"#ID": ids, "REF": other, "ALT": effect, "ALT_FREQS": shares}
    with_own_id = [i for i, id in enumerate(ids) if id != loci[i]]
    if len(with_own_id) == len(ids):
        return table
    # The file then also serves data in which all variants are named by their place.
    by_place = table | {"#ID": loci}
    return {name: [*table[name], *(by_place[name][i] for i in with_own_id)] for name in table}


def _weights(model: Any, slopes: np.ndarray, positive: Any) -> tuple[np.ndarray, dict[str, Any]]:
    """The weights for the positive class, and of many classes those for each, by their titles."""
    classes = getattr(model, "classes_", None)
    if classes is None:
        if positive is not None:
            raise ValueError("positive is only for a model of classes.")
        return slopes[0], {}
    if len(classes) == 2:
        named = getattr(model, "positive_class_", None) if positive is None else positive
        return (slopes[0] if positive_class(classes, named) else -slopes[0]), {}
    code = -1 if positive is None else find_class(classes, positive)
    if code is None:
        raise ValueError(f"There is no class {str(positive)!r}. The classes are {some(classes)}.")
    titles = ["_".join(["weight", *str(name).split()]) for name in classes.tolist()]
    if len(set(titles)) < len(titles):
        titles = [f"{title}_{number}" for number, title in enumerate(titles, 1)]
    return slopes[code], dict(zip(titles, slopes, strict=True))


def _locus(variant: Any) -> str:
    """The ID that PLINK's template @:#:$1:$2 makes, which is the same whichever allele is first."""
    alleles = sorted([variant["effect_allele"].partition(",")[0], variant["other_allele"]])
    return ":".join([plain_chromosome(variant["chromosome"]), str(variant["position"]), *alleles])


def _ids(model: Any, columns: np.ndarray, loci: list[str]) -> list[str]:
    """The variants' own IDs where those tell them apart, and otherwise their `loci`."""
    import pandas as pd

    all_ids, names = pd.Series(model.variants_in_["id"], dtype=object), model.feature_names_in_
    own = all_ids[all_ids.isin(all_ids.iloc[columns])]
    # An ID that several files have is only noticed here.
    shared = set(own[own.duplicated()])
    ids = [
        id if _USABLE_ID.fullmatch(id) and id not in shared and id == name else None
        for id, name in zip(all_ids.iloc[columns], names[columns], strict=True)
    ]
    if unnamed := [locus for id, locus in zip(ids, loci, strict=True) if id is None]:
        warnings.warn(
            f"{len(unnamed):,} of the score's variants have no ID of their own, and are named by"
            f" their place: {some(unnamed, 3)}. PLINK skips them, unless you pass --set-all-var-ids"
            f" '@:#:$1:$2' --score {SCORE_FILE} {_LOCUS_COLUMN} 2 3 header.",
            stacklevel=4,
        )
    return [id or locus for id, locus in zip(ids, loci, strict=True)]


def _as_text(columns: dict[str, Any]) -> str:
    rows = zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True)
    return "".join("\t".join(map(str, row)) + "\n" for row in (columns, *rows))
