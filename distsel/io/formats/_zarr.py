"""Read zarr stores, our own and anybody else's."""

from __future__ import annotations

from typing import Any

import zarr

from distsel.data import VARIANT_FIELDS, as_matrix, make_variants, pinned
from distsel.io._contents import Contents, Options, oriented
from distsel.io._labels import stored_labels
from distsel.io._location import Location
from distsel.io._store import MARKER, open_our_store, read_vector, zarr_store
from distsel.io.formats._anndata import is_anndata, read_anndata
from distsel.io.formats._genotypes import read_vcf_zarr

_BESIDE = ("labels", "feature_names", "sample_ids")


def read_zarr(location: Location, options: Options) -> Contents:
    try:
        store = zarr_store(location.url, location.storage_options, read_only=True)
        try:
            node = zarr.open(store, mode="r")
        except ValueError:
            # The consolidated metadata may describe an array that we never need, and zarr lacks.
            node = zarr.open_group(store, mode="r", use_consolidated=False)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"There is no file or zarr store at {location}, or its writer did not finish."
        ) from None
    contents = read_node(node, options)
    if location.url.startswith("memory://"):
        contents.matrix.source.portable = False
    return contents


def read_node(node: Any, options: Options) -> Contents:
    """The matrix in a zarr array or group, with any labels and names that lie beside it."""
    array = options.array
    if isinstance(node, zarr.Array):
        if array is not None:
            raise ValueError(f"array={array!r} was given, but the store is a single array.")
        return Contents(oriented(as_matrix(node).source, options))
    if MARKER in node.attrs and array in (None, "X"):
        node, source = open_our_store(node)
        names = [name for name in node.attrs[MARKER]["members"] if name != "X"]
    elif array in (None, "call_genotype") and "call_genotype" in node:
        return read_vcf_zarr(node)
    elif is_anndata(node):
        return read_anndata(pinned(node), options)
    else:
        source = as_matrix(_only_matrix(node, array)).source
        names = [*_BESIDE, *(str(name) for name in (options.label, options.groups) if name)]
    beside = {name: read_vector(v) for name in names if isinstance(v := node.get(name), zarr.Array)}
    features, samples = beside.pop("feature_names", None), beside.pop("sample_ids", None)
    matrix = oriented(source, options, features, samples)
    if "family_ids" in beside:
        matrix.family_ids = beside["family"] = beside.pop("family_ids")
    if "variant_position" in beside:
        matrix.variants = make_variants(**{n: beside.pop(f"variant_{n}") for n in VARIANT_FIELDS})
    for vector in beside.values():
        if vector.dtype == object:
            vector[vector == ""] = None
    return Contents(matrix, beside, "labels" if "labels" in beside else None, stored_labels)


def _only_matrix(group: Any, array: str | None) -> Any:
    if array is not None and isinstance(named := group.get(array), zarr.Array):
        return named
    found = {
        name: member
        for name, member in group.members(max_depth=None)
        if isinstance(member, zarr.Array) and member.ndim == 2
    }
    if array is None and (len(found) == 1 or "X" in found):
        return found["X" if "X" in found else next(iter(found))]
    problem = "no single matrix" if array is None else f"no array {array!r}"
    raise ValueError(
        f"The zarr group has {problem}. Its two-dimensional arrays are {sorted(found)}:"
        " name one with array= or --array."
    )
