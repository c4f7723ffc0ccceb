"""IPSS and SuSiE. Each returns its discoveries, as sets of columns, and its CPU seconds."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

_SUSIE = """
suppressMessages(library(susieR))
given <- commandArgs(TRUE)
n <- as.integer(given[2])
cells <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), n)
seconds <- system.time(fit <- susie(cells[, -1], cells[, 1], L = 20))
cat(seconds[["user.self"]], "\\n")
for (set in fit$sets$cs) cat(set - 1, "\\n")
"""


def ipss(study, seed, selector):
    from ipss import ipss

    np.random.seed(seed)  # noqa: NPY002
    start = time.process_time()
    found = ipss(study.X, study.y, selector=selector, target_fdr=0.1)["selected_features"]
    return [[int(column)] for column in found], time.process_time() - start


def susie(study, rscript):
    """susieR's 95% credible sets, with room for 20 effects."""
    with tempfile.TemporaryDirectory() as folder:
        cells, script = Path(folder, "cells"), Path(folder, "susie.R")
        np.column_stack([study.y, study.X]).T.tofile(cells)
        script.write_text(_SUSIE)
        command = [rscript, script, cells, str(len(study.y))]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *sets = lines.splitlines()
    return [list(map(int, each.split())) for each in sets], float(seconds)
