import numpy as np

from distsel.data import ALL, ArraySource, SparseSource


def counting_blocks(X):
    """A source of X, and a list that gets the width of each block that is read from it."""
    widths = []

    class Counting(ArraySource if isinstance(X, np.ndarray) else SparseSource):
        def read(self, rows=ALL, columns=ALL):
            values = super().read(rows, columns)
            if isinstance(columns, slice) and values.shape[0] == X.shape[0]:
                widths.append(values.shape[1])
            return values

    return Counting(X), widths
