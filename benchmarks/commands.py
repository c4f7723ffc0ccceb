"""Every command as a whole process, beside a script that does the same with the fastest peer.

The compiled loops begin empty, so a first run compiles what the commands above it had not.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import _door_peers as peers
import pandas as pd
from _common import print_row, ratio, simulate
from _door_detectors import detector_commands
from sklearn.datasets import dump_svmlight_file

import distsel

# A child's peak memory starts from its parent's, so a small process stands between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)
"""
COMMANDS = {
    "info": "info {}",
    "convert": "convert {} out.zarr --overwrite",
    "select": f"select {{}} -k {peers.K}",
    "cross-validate": f"select {{}} --max-features {peers.K}",
    "lda": "fit lda {} --out lda --overwrite",
    "mkl": "fit mkl {} --out mkl --overwrite",
    "boost": f"fit boost {{}} --set n_estimators={peers.ROUNDS} --out boost --overwrite",
    "cascade": "fit cascade {} --set n_stages=3 --out cascade --overwrite",
    "predict": "predict chosen {}",
}
INPUTS = ("small.csv", "wide.csv", "tall.csv", "wide.zarr", "wide.svm", "wide.zarr --workers 2")


def write_inputs(folder):
    for name, shape in {"small": (200, 2000), "tall": (50_000, 120), "wide": (300, 20_000)}.items():
        X, y = simulate(*shape, 2)
        pd.DataFrame(X).add_prefix("f").assign(label=y).to_csv(folder / f"{name}.csv", index=False)
    distsel.write_matrix(folder / "wide.zarr", X, labels=y)
    few, y = simulate(2000, 20_000, 2, 0.02)
    dump_svmlight_file(few, y, str(folder / "wide.svm"), zero_based=False)


class Stopwatch:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}

    def run(self, *words):
        """The seconds, and the peak megabytes of the largest process."""
        command = [sys.executable, "-c", MEASURE, *map(str, words)]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return float(done.stdout.split()[0]), int(done.stdout.split()[1])

    def ours(self, line):
        """The first run's seconds, and a later run's seconds and megabytes."""
        words = (sys.executable, "-m", "distsel", *line.split())
        first, later = self.run(*words), self.run(*words)
        return first[0], *min(first, later)

    def report(self, line, ours, peer=None):
        theirs = (*peer, ratio(peer[0] / ours[1])) if peer else ("", "", "")
        print_row(f"`{line.replace(' --overwrite', '')}`", *ours, *theirs)


def time_matrix_commands(watch, given, adelie):
    name, script = given.split()[0], Path(peers.__file__).resolve()
    matrix = distsel.open_matrix(watch.folder / name)
    chosen = distsel.ForwardSVMSelector(peers.K).fit(matrix)
    distsel.save_model(chosen, watch.folder / "chosen", overwrite=True)
    watch.run(sys.executable, script, "save", name)
    for job, command in COMMANDS.items():
        # The first two take no workers, and so many rows are too many for kernels.
        if (job in ("info", "convert") and given != name) or (job, name) == ("mkl", "tall.csv"):
            continue
        ours = watch.ours(line := command.format(given))
        python = adelie if job in ("select", "cross-validate") else sys.executable
        counts = []
        if job == "cascade":
            counts = [peers.count_stumps(distsel.load_model(watch.folder / "cascade"))]
        watch.report(line, ours, watch.run(python, script, job, name, *counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--adelie", default=sys.executable, help="a Python with adelie and readers")
    parser.add_argument("--inputs", nargs="+", default=[*INPUTS, "pictures"])
    arguments = parser.parse_args()
    columns = ("command", "first run, s", "later, s", "MB", "peer, s", "peer, MB", "ratio")
    print_row(*columns, header=True)
    with tempfile.TemporaryDirectory() as folder:
        watch = Stopwatch(Path(folder))
        write_inputs(watch.folder)
        for given in arguments.inputs:
            if given != "pictures":
                time_matrix_commands(watch, given, Path(arguments.adelie).absolute())
                continue
            for line, peer in detector_commands(folder):
                watch.report(line, watch.ours(line), peer and watch.run(sys.executable, "-c", peer))


if __name__ == "__main__":
    main()
