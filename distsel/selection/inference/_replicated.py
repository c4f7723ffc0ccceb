"""A query for columns whose link to the residuals shows in every part of the samples.

With rare cases, thousands of rare variants have a large correlation through one or two carriers.
They would fill any shortlist, and hide a common variant that is far more significant.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distsel.data import round_to_int16
from distsel.selection._queries import NO_COLUMNS, ProductQuery
from distsel.selection._settings import SETTINGS


@dataclass(frozen=True)
class ReplicatedQuery(ProductQuery):
    """`vectors` has each output's residuals in each part, as int16. The weakest part counts."""

    def qualities_from_products(self, products: np.ndarray) -> np.ndarray:
        products /= np.iinfo(np.int16).max
        parts = products.reshape(SETTINGS.replicas, -1, products.shape[1])
        return (np.maximum(parts.min(axis=0), -parts.max(axis=0)).clip(0) ** 2).sum(axis=0)


def replicated_query(residuals: np.ndarray, chosen: np.ndarray) -> ReplicatedQuery:
    """Rows are dealt out to the parts by the size of their residuals, so each gets its cases."""
    sizes = (residuals**2).sum(axis=0)
    order = np.argsort((sizes / sizes.max()).round(5), kind="stable")
    parts = order.argsort() % SETTINGS.replicas == np.arange(SETTINGS.replicas)[:, None]
    vectors = round_to_int16(residuals.reshape(1, -1))[0].reshape(residuals.shape)
    vectors = (parts[:, None] * vectors).reshape(-1, len(sizes))
    count = SETTINGS.replicated_shortlist
    return ReplicatedQuery(
        scaling=0,
        chosen=np.sort(chosen),
        copies=NO_COLUMNS,
        count=count,
        depth=count,
        vectors=vectors,
    )
