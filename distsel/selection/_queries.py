"""What a selection asks of a pass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from distsel.data import Block, ColumnStatistics, round_to_int16

NO_COLUMNS = np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class ScanNeeds:
    """What the searches that share a scanner will ask of it.

    Attributes
    ----------
    n_vectors : the most vectors in a pass, which has one for each output of each query.
    n_outputs : the vectors of one query.
    n_picks : the most columns that one search ends with.
    driver_bytes : what the searches themselves take on the driver.
    """

    n_searches: int
    n_vectors: int
    n_picks: int
    driver_bytes: int
    n_outputs: int


@dataclass(frozen=True)
class Query:
    """One selection's part in a pass.

    Attributes
    ----------
    scaling : which of the pass's sample weights define the columns' means and deviations.
    chosen, copies : sorted columns to leave out, and to put last.
    count, depth : the size of the shortlist that will be fetched, and of the one to return.
    """

    scaling: int
    chosen: np.ndarray
    copies: np.ndarray
    count: int
    depth: int

    def qualities(self, block: Block, statistics: ColumnStatistics) -> np.ndarray:
        """The qualities of a block's columns. A `ProductQuery` is never asked for these."""
        raise NotImplementedError


@dataclass(frozen=True)
class ProductQuery(Query):
    """It needs only the columns' products with its `vectors`, which are int16."""

    vectors: np.ndarray

    def qualities_from_products(self, products: np.ndarray) -> np.ndarray:
        """The qualities, from the products with the columns' z-scores, which it may overwrite."""
        raise NotImplementedError


@dataclass(frozen=True)
class LinearQuery(ProductQuery):
    """`vectors` are the residuals. `units` turn their products into correlations."""

    units: np.ndarray

    def qualities_from_products(self, products: np.ndarray) -> np.ndarray:
        return np.einsum("c,cj->j", self.units**2, np.square(products, out=products))


def quality_unit(residuals: np.ndarray) -> float:
    """Dividing Σ g² by this, Σ (Σᵢ |rᵢ|)² over the outputs, frees the quality of n and units."""
    totals = np.abs(residuals).sum(axis=1)
    return max(float(totals @ totals), 1e-300)


def linear_query(
    residuals: np.ndarray,
    count: int,
    depth: int,
    chosen: np.ndarray,
    copies: np.ndarray = NO_COLUMNS,
    scaling: int = 0,
) -> LinearQuery:
    """The query for residuals with a row per output, and a column per row of the matrix."""
    vectors, units = round_to_int16(residuals)
    units = units[:, 0] / np.sqrt(quality_unit(residuals))
    return LinearQuery(scaling, np.sort(chosen), np.sort(copies), count, depth, vectors, units)
