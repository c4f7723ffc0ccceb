"""The peers of ForwardSVMSelector. Each takes X, y and k, and returns the chosen columns."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_selection import f_classif
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC, l1_min_c


def dense(X):
    return X.toarray() if sparse.issparse(X) else X


def judge(picks, X, y, X_test, y_test):
    """The balanced accuracy, in percent, of one linear SVM on the standardised picks."""
    model = make_pipeline(StandardScaler(), LinearSVC(C=0.1, class_weight="balanced", dual=False))
    model.fit(dense(X[:, picks]).astype(float), y)
    return 100 * balanced_accuracy_score(y_test, model.predict(dense(X_test[:, picks])))


def scaled(X):
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, dtype=float)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return StandardScaler(with_mean=not sparse.issparse(X)).fit_transform(X)


def anova(X, y, k):
    scores, _ = f_classif(X.astype(float), y)
    return np.argsort(-np.nan_to_num(scores), kind="stable")[:k]


def svm_rfe(X, y, k):
    """Drops half of the columns at a time while they are many, then a tenth."""
    X, kept = scaled(X), np.arange(X.shape[1])
    while len(kept) > k:
        svm = LinearSVC(C=0.01, class_weight="balanced", tol=1e-2, random_state=0).fit(
            X[:, kept], y
        )
        count = max(k, len(kept) // 2 if len(kept) > 20 * k else int(0.9 * len(kept)))
        kept = kept[np.argsort(-(svm.coef_**2).sum(axis=0), kind="stable")[:count]]
    return kept


def l1_path(X, y, k):
    """The first L1-penalised SVM on a path of C that uses k columns."""
    X = scaled(X)
    for C in l1_min_c(X, y) * np.geomspace(1.2, 300, 14):
        svm = LinearSVC(penalty="l1", C=C, class_weight="balanced", tol=1e-2, random_state=0)
        size = np.linalg.norm(svm.fit(X, y).coef_, axis=0)
        if np.count_nonzero(size) >= k:
            break
    return np.argsort(-size)[: min(k, np.count_nonzero(size))]


def abess(X, y, k, *, logistic=True):
    import abess

    classes, codes = np.unique(y, return_inverse=True)
    # It refuses a constant column.
    usable = np.flatnonzero(dense(X.max(axis=0)).ravel() > dense(X.min(axis=0)).ravel())
    X = X if len(usable) == X.shape[1] else X[:, usable]
    # Its sparse solver is the slower one here.
    X = dense(X)
    options = {"support_size": [min(k, len(y) - 1)], "thread": 1}
    if len(classes) == 2:
        model = (abess.LogisticRegression if logistic else abess.LinearRegression)(**options)
        return usable[np.flatnonzero(model.fit(X, codes.astype(float)).coef_)]
    # Its multinomial solver takes minutes on 26 or 40 classes.
    model = abess.MultiTaskRegression(**options).fit(X, np.eye(len(classes))[codes])
    return usable[np.flatnonzero(np.abs(model.coef_).sum(axis=1))]


class Adelie:
    """adelie, run by another Python on one thread."""

    def __init__(self, python):
        script = Path(__file__).with_name("adelie_worker.py")
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.worker = subprocess.Popen(
            [python or sys.executable, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | threads,
        )

    def ask(self, task, X, y, **request):
        """The answer of one of the worker's tasks."""
        arrays = {"X": X}
        if sparse.issparse(X):
            X = X.tocsc()
            arrays = {"data": X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}
        with tempfile.NamedTemporaryFile(suffix=".npz") as file:
            np.savez(file, y=y, **arrays)
            file.flush()
            request |= {"task": task, "path": file.name}
            print(json.dumps(request), file=self.worker.stdin, flush=True)
            return json.loads(self.worker.stdout.readline())

    def timed(self, X, y, k, family="binomial", **options):
        """The least time that it took, and its picks. Unknown options are `grpnet`'s."""
        options = {"balanced": True, "repeats": 1, "folds": False} | options
        seconds, picks = self.ask("timed", X, y, k=k, family=family, **options)
        return seconds, np.array(picks, dtype=int)
