"""Runs adelie for selection.py, in an environment of its own: adelie needs NumPy 1.

Each line of standard input is a JSON request, and each line of output is its answer.
"""

import json
import sys
import time

import adelie
import numpy as np
from scipy import sparse


def laid_out(X, y):
    """The matrix as adelie reads it fastest."""
    # Its group solver, which many classes need, does not converge in float32.
    dtype = np.float32 if len(set(y)) == 2 else np.float64
    return sparse.csc_matrix(X, dtype=dtype) if sparse.issparse(X) else np.asfortranarray(X, dtype)


def prepare(path):
    """A request's matrix and labels. This is not timed."""
    with np.load(path) as stored:
        X, y = stored.get("X"), stored["y"]
        if X is None:
            X = sparse.csc_matrix(
                (stored["data"], stored["indices"], stored["indptr"]), stored["shape"]
            )
    return laid_out(X, y), y


def model(X, y, family, balanced):
    """adelie's matrix, loss and penalties. Penalising by σ standardises without a copy."""
    n = len(y)
    if sparse.issparse(X):
        mean, squares = (np.asarray(part.mean(axis=0)).ravel() for part in (X, X.power(2)))
        matrix = adelie.matrix.sparse(X)
    else:
        mean, squares, matrix = np.ones(n, X.dtype) @ X / n, np.einsum("ij,ij->j", X, X) / n, X
    std = np.sqrt(np.maximum(squares - mean**2, 0)).astype(X.dtype)
    std[std == 0] = 1e6
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    weights = (1 / counts[codes] if balanced else np.ones(n)).astype(X.dtype)
    weights /= weights.sum()
    if len(classes) == 2:
        loss = getattr(adelie.glm, family)(codes.astype(X.dtype), weights=weights)
    else:
        many = adelie.glm.multigaussian if family == "gaussian" else adelie.glm.multinomial
        loss = many(np.eye(len(classes))[codes], weights=weights)
        return matrix, loss, std * np.sqrt(len(classes))
    return matrix, loss, std


def select(X, y, k, family, balanced):
    matrix, loss, penalty = model(X, y, family, balanced)
    width = loss.y.size // len(y)
    intercepts = width if width > 1 else 0
    state = adelie.grpnet(
        matrix,
        loss,
        penalty=penalty,
        progress_bar=False,
        early_exit=False,
        exit_cond=lambda state: state.active_set_size >= k + intercepts,
    )
    size = np.linalg.norm(state.betas[-1].toarray().reshape(-1, width), axis=1) * penalty
    return np.argsort(-size)[: min(k, np.count_nonzero(size))].tolist()


def cross_validate(X, y, k, family, balanced):
    """Five folds, down the path as far as k features enter on all rows."""
    matrix, loss, penalty = model(X, y, family, balanced)
    options = {"penalty": penalty, "progress_bar": False}
    path = adelie.grpnet(matrix, loss, exit_cond=lambda s: s.active_set_size >= k, **options).lmdas
    start = time.perf_counter()
    ratio, steps = path[-1] / path[0], len(path)
    adelie.cv_grpnet(matrix, loss, n_folds=5, min_ratio=ratio, lmda_path_size=steps, **options)
    return time.perf_counter() - start


def answer(path, repeats, folds, **options):
    data, times, picks = prepare(path), [], []
    for _ in range(repeats):
        if folds:
            times.append(cross_validate(*data, **options))
            continue
        start = time.perf_counter()
        picks = select(*data, **options)
        times.append(time.perf_counter() - start)
    return min(times), picks


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), flush=True)
