"""For doors.py: whole processes, beside scripts that do the same with the fastest peer.

These are the commands that fit nothing, those on text files and pictures, and first runs.
"""

import compileall
import os
import subprocess
import sys
from pathlib import Path

import _door_peers as peers
import numpy as np
import pandas as pd
from _common import best_time, print_row, simulate
from _door_detectors import detector_commands
from _door_inputs import genotypes
from _door_summary import Timing
from bed_reader import to_bed
from sklearn.datasets import dump_svmlight_file

import distsel

ONE_THREAD = dict.fromkeys(("DASK_NUM_WORKERS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
COMMANDS = {
    "info": "info {}",
    "convert": "convert {} out.zarr --overwrite",
    "select": f"select {{}} -k {peers.K}",
    "predict": "predict chosen {}",
}
FIRST_RUNS = (
    "select small.csv",
    "select small.csv --workers 2",
    "select small.bed --solver descent -k 100",
    "fit boost small.csv --out model --overwrite",
)


class Stopwatch:
    """Times processes on one thread, in a folder."""

    def __init__(self, folder, adelie_python):
        self.folder, self._adelie_python, self._start_ups = folder, adelie_python, {}
        # Installing does this, as it did for the peers, but not in editable mode.
        compileall.compile_dir(Path(distsel.__file__).parent, quiet=1)

    def python(self, *words, needs_adelie=False, **variables):
        command = [self._adelie_python if needs_adelie else sys.executable, *words]
        options = {"cwd": self.folder, "env": os.environ | ONE_THREAD | variables, "text": True}
        spent, done = best_time(lambda: subprocess.run(command, capture_output=True, **options), 1)
        if done.returncode:
            sys.exit(f"{command} failed:\n{done.stderr}")
        return spent

    def distsel(self, line, **variables):
        return self.python("-m", "distsel", *line.split(), **variables)

    def start_up(self, library):
        """The seconds that a peer's script takes before it can read its file."""
        if library not in self._start_ups:
            words, options = (
                ("-c", f"import {library}, zarr"),
                {"needs_adelie": library == "adelie"},
            )
            self._start_ups[library] = min(self.python(*words, **options) for _ in range(2))
        return self._start_ups[library]


def write_inputs(folder, trial):
    for name, shape in {"small": (200, 2000), "wide": (300, 20_000), "tall": (50_000, 120)}.items():
        X, y = simulate(*((200, 2000) if trial else shape), 2)
        pd.DataFrame(X).add_prefix("f").assign(label=y).to_csv(folder / f"{name}.csv", index=False)
    X, y = simulate(200 if trial else 2000, 20_000, 2, 0.02)
    dump_svmlight_file(X, y, str(folder / "wide.svm"), zero_based=False)
    calls = genotypes(1000, 3000, np.random.default_rng(0))
    burden = calls[:, :200].sum(axis=1)
    to_bed(folder / "small.bed", calls, {"pheno": np.where(burden > burden.mean(), "2", "1")})


def time_commands(stopwatch, trial):
    write_inputs(stopwatch.folder, trial)
    script = Path(peers.__file__).resolve()
    for name in "small.csv", "wide.csv", "tall.csv", "wide.svm":
        # This also compiles the loops that the commands will need.
        chosen = distsel.ForwardSVMSelector(peers.K).fit(
            distsel.open_matrix(stopwatch.folder / name)
        )
        distsel.save_model(chosen, stopwatch.folder / "chosen", overwrite=True)
        peers.save_pipeline(stopwatch.folder / name)
        for job, command in COMMANDS.items():
            ours = stopwatch.distsel(command.format(name))
            theirs = stopwatch.python(script, job, name, needs_adelie=job == "select")
            yield Timing(f"`{job}`", name, "command", ours, theirs)

    for pictures, line, peer in detector_commands(stopwatch):
        ours = min(stopwatch.distsel(line) for _ in range(2))
        yield Timing("`detect`", pictures, "command", ours, stopwatch.python("-c", peer))


def time_first_runs(stopwatch):
    """Each command's seconds from an empty cache of compiled loops, and again."""
    return {
        line: [stopwatch.distsel(line, NUMBA_CACHE_DIR=f"compiled{number}") for _ in range(2)]
        for number, line in enumerate(FIRST_RUNS)
    }


def print_first_runs(first_runs):
    print("\n## The first run\n")
    print_row("command", "first run, s", "later, s", header=True)
    for line, times in first_runs.items():
        print_row(
            f"`{line.removesuffix(' --out model --overwrite')}`", *(f"{t:.1f}" for t in times)
        )
