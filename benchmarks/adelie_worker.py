"""Runs adelie for the benchmarks, in an environment of its own: adelie needs NumPy 1.

Each line of standard input is a JSON request, and each line of output is its answer. A family is
"binomial" or "gaussian" for classes, "linear" for numbers, or "cox" for survival.
"""

import json
import sys
import time
from functools import partial

import adelie
import numpy as np
from scipy import sparse


def laid_out(X, y):
    """The matrix as adelie reads it fastest."""
    # Its group solver, which many classes need, does not converge in float32.
    dtype = np.float32 if y.dtype.kind in "fV" or len(set(y)) == 2 else np.float64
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


def outcome_loss(y, family, dtype):
    """The loss of a number or of survival."""
    if family == "linear":
        return adelie.glm.gaussian(y.astype(dtype))
    # A sample is at risk after its start, which must be before a time of 0.
    start = np.full(len(y), -1, dtype)
    return adelie.glm.cox(start, y["time"].astype(dtype), y["event"].astype(dtype))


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
    if family in ("linear", "cox"):
        return matrix, outcome_loss(y, family, X.dtype), std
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


def select(X, y, k, family, balanced, **settings):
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
        **settings,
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


def timed(path, repeats, folds, **options):
    data, times, picks = prepare(path), [], []
    for _ in range(repeats):
        if folds:
            times.append(cross_validate(*data, **options))
            continue
        start = time.perf_counter()
        picks = select(*data, **options)
        times.append(time.perf_counter() - start)
    return min(times), picks


def standardised_lasso(path, family, forced):
    """A solver for columns that are standardised already, with the forced ones free; its loss."""
    with np.load(path) as stored:
        X, y = np.asfortranarray(stored["X"], np.float64), stored["y"]
    penalty = np.ones(X.shape[1])
    penalty[forced] = 0
    options = {"penalty": penalty, "early_exit": False, "progress_bar": False}
    return partial(adelie.grpnet, X, **options), X, outcome_loss(y, family, X.dtype)


def lasso_weights(path, family, forced, k):
    """The weights at the first penalty that leaves k columns beside the forced ones."""
    solve, _, loss = standardised_lasso(path, family, forced)
    size = k + len(forced)
    state = solve(
        loss, min_ratio=1e-3, exit_cond=lambda state: state.betas[-1].count_nonzero() >= size
    )
    return state.betas[-1].toarray()[0].tolist()


def lasso_cv(path, family, forced, folds):
    """The weights and intercept of least held-out deviance. `folds` gives each row's fold.

    `cv_grpnet` takes no folds, and so would put one cage's mice on both sides of a split.
    """
    solve, X, loss = standardised_lasso(path, family, forced)
    largest = solve(loss, lmda_path_size=0).lmda_max
    # The end of a path is slow, so it grows only while its last penalty is the best.
    for steps in range(15, 90, 10):
        penalties, deviances = largest * 0.92 ** np.arange(steps), np.zeros(steps)
        for fold in set(folds):
            weights = loss.weights * (np.array(folds) != fold)
            training = loss.reweight(weights / weights.sum())
            state = solve(training, lmda_path=penalties)
            # All rows' loss less the training rows' also serves Cox's, which is no sum over rows.
            for step, eta in enumerate(state.betas @ X.T + state.intercepts[:, None]):
                eta = np.ascontiguousarray(eta)
                deviances[step] += loss.loss(eta) - weights.sum() * training.loss(eta)
        if deviances.argmin() < steps - 2:
            break
    state = solve(loss, lmda_path=penalties[: deviances.argmin() + 1])
    return state.betas[-1].toarray()[0].tolist(), state.intercepts[-1]


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (timed, lasso_weights, lasso_cv)}
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(tasks[request.pop("task")](**request)), flush=True)
