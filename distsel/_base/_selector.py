"""`transform` for estimators that choose columns, reading only those."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_selection import SelectorMixin

from distsel._base._estimator import MatrixEstimator
from distsel._base._sklearn import transforms_to_frame
from distsel.data import SparseSource, as_block, is_instance
from distsel.engine import fetch_columns


class ColumnSelectorMixin(SelectorMixin, MatrixEstimator):
    """A subclass gives `_get_support_mask`."""

    def transform(self, X: Any) -> Any:
        """Reduce `X` to the chosen columns, in the order of `get_feature_names_out()`.

        Sparse input stays sparse, and a Dask array stays lazy. Anything else gives a NumPy array
        of the stored dtype, or of floats with NaN where the matrix has a code for missing cells.
        Counts stay raw.
        """
        matrix, found = self._find_columns(X, self.get_support(indices=True), raw=True)
        if is_instance(X, "dask.array", "Array"):
            # The source's copy of the array notices a store that a worker cannot see.
            checked: Any = matrix.source
            return checked.array[:, found].rechunk({1: -1})
        wants_frame = transforms_to_frame(self)
        if wants_frame and is_instance(X, "pandas", "DataFrame"):
            return X.iloc[:, found]
        if sparse.issparse(X) and not wants_frame:
            kind = sparse.csr_matrix if sparse.isspmatrix(X) else sparse.csr_array
            return kind(SparseSource(X).read(columns=found))
        source = matrix.source.subset(columns=found)
        values = fetch_columns(matrix.source, found)
        if source.missing is not None:
            return as_block(values, source).to_float(dtype=np.result_type(source.dtype, np.float32))
        if source.sparse:
            return values.toarray() if wants_frame else values.tocsr()
        return values

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The chosen columns' names, in the order of the training data."""
        names = getattr(self, "feature_names_in_", None)
        if input_features is None and names is None:
            # scikit-learn would first make up a name for every column.
            return np.array([f"x{j}" for j in self.get_support(indices=True)], dtype=object)
        if input_features is not None and names is not None and len(input_features) == len(names):
            # A loaded model has only the names that it uses, so only those can be checked.
            input_features = np.where(np.equal(names, np.array(None)), names, input_features)
        return super().get_feature_names_out(input_features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
