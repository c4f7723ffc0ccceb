"""A read-only install, an old encoding, and a full disk."""

import errno
import io
import os
import subprocess
import sys
from contextlib import contextmanager

import dask
import numpy as np
import pandas as pd
import pytest

import distsel
from distsel.cli import main
from distsel.engine import scratch_file

X = np.random.default_rng(0).normal(size=(60, 200))
y = X[:, 0] + X[:, 1] > 0


def test_loops_compile_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "loops.py").write_text(
        "from distsel._jit import compiled\n@compiled()\ndef double(x):\n    return 2 * x\n"
    )
    # Not even root can make a folder where a file is.
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))

    def run():
        program = "from loops import double; print(double(21), bool(double.stats.cache_path))"
        options = {"cwd": tmp_path, "env": os.environ | places, "text": True}
        return subprocess.check_output([sys.executable, "-c", program], **options).split()

    assert run() == ["42", "False"]
    blocked.unlink()
    assert run() == ["42", "True"]


def test_every_name_is_printed_in_cp1252(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X[:, :3], [f"Ж{i}" for i in range(60)], ["Größe", "IL-1β", "noise"])
    distsel.write_matrix("s.zarr", frame, labels=np.where(y, "α", "b"))

    def printed(line):
        monkeypatch.setattr(sys, "argv", ["distsel", *line.split()])
        monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code == 0
        out.seek(0)
        return out.read()

    assert {"Größe", r"IL-1\u03b2"} <= set(printed("select s.zarr -k 2 --out out").split())
    assert r"\u04160," in printed("predict out/model.distsel s.zarr")
    assert r"\u03b1" in printed("info s.zarr")


@contextmanager
def no_room():
    """No file can grow beyond 1 kB. A write fails as on a full disk, with no file's name."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def spill(folder, _):
    with dask.config.set({"temporary-directory": str(folder)}):
        scratch_file(spill).write(X.data)


WRITERS = {
    "s.zarr": lambda path, _: distsel.write_matrix(path, X),
    "model.distsel": lambda path, model: distsel.save_model(model, path),
    "checkpoint.npz": lambda path, model: model.set_params(checkpoint_dir=path.parent).fit(X, y),
    "": spill,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_named_and_nothing_is_left_on_it(name, tmp_path):
    model = distsel.ForwardSVMSelector(20).fit(X, y)
    with pytest.raises(OSError, match=os.strerror(errno.EFBIG)) as caught, no_room():
        WRITERS[name](tmp_path / name, model)
    assert caught.value.filename == str(tmp_path / name)
    assert not list(tmp_path.iterdir())
