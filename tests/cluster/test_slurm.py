"""deploy/slurm.py on a real Slurm of one node, in a network namespace that has only loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

import distsel
from tests.cluster.methods import fit
from tests.cluster.programs import DEPLOY, ip, isolated_host, running
from tests.engine.test_job import wait_until

pytestmark = pytest.mark.deployment

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES
"""

BETWEEN_FITS = """
import runpy, subprocess, sys, time
from distributed import Client
import distsel

def wait_for_no_jobs():
    while subprocess.check_output(["squeue", "--noheader"]):
        time.sleep(0.2)

script = runpy.run_path(sys.argv.pop(1))
arguments = script["parse_arguments"]()
with script["make_cluster"](arguments) as cluster, Client(cluster):
    cluster.adapt(maximum_jobs=arguments.jobs)
    for _ in range(2):
        model = distsel.ForwardSVMSelector(arguments.k).fit(distsel.open_matrix(arguments.store))
        print(*model.get_feature_names_out())
        wait_for_no_jobs()
"""


@pytest.fixture
def slurm(tmp_path, store):
    """Runs a command on the cluster's node, in a folder with certificates and a store."""
    if not all(map(shutil.which, ["munged", "slurmctld", "slurmd", "sbatch"])):
        pytest.skip("needs Debian's slurm-wlm")
    pytest.importorskip("dask_jobqueue")
    subprocess.run([DEPLOY / "make-certificates.sh", tmp_path / "tls"], check=True)
    distsel.write_matrix(tmp_path / "X.zarr", store)
    host = socket.gethostname().partition(".")[0]
    (tmp_path / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=tmp_path))
    # No job is put in a cgroup, but slurmd would look for their version.
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (tmp_path / "spool").mkdir()
    (tmp_path / "munge.key").write_bytes(os.urandom(128))
    (tmp_path / "munge.key").chmod(0o600)
    munge = [f"--{name}-file=munge.{name}" for name in ("key", "pid", "seed")]
    munge = ["munged", "--foreground", "--force", f"--socket={tmp_path}/munge.socket", *munge]
    options = {"cwd": tmp_path, "env": os.environ | {"SLURM_CONF": f"{tmp_path}/slurm.conf"}}

    def run(*command):
        return subprocess.check_output([*node, *command], text=True, timeout=200, **options)

    with ExitStack() as stack:
        node = ["ip", "netns", "exec", name := stack.enter_context(isolated_host("slurm"))]
        # Slurm resolves no address at all on a host that has only 127.0.0.1.
        ip(f"-n {name} address add 127.0.0.2/8 dev lo")
        stack.enter_context(running([*node, *munge], **options))
        wait_until((tmp_path / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running([*node, daemon, "-D"], **options))
        wait_until(lambda: run("sinfo", "--noheader", "--format=%t").strip() == "idle", 60)
        try:
            yield run
        finally:
            run("scancel", "--partition=main")
            wait_until(lambda: not run("squeue", "--noheader"), 60)


PYTHON = [DEPLOY / "with-tls.sh", "tls", sys.executable]
SCRIPT = [DEPLOY / "slurm.py", "X.zarr", "-k", "30", "--jobs", "2", "--cores", "1"]
SCRIPT += ["--memory", "2GB", "--interface", "lo"]


def jobs_ended(folder):
    return len((folder / "jobs.log").read_text().splitlines())


@pytest.mark.parametrize(("options", "n_jobs"), [([], 1), (["--min-jobs", "2"], 2)])
def test_the_script_selects_and_leaves_no_job(slurm, store, tmp_path, options, n_jobs):
    names = slurm(*PYTHON, *SCRIPT, *options).split()
    assert names == list(fit("select", store).get_feature_names_out())
    wait_until(lambda: not slurm("squeue", "--noheader"), 60)
    assert jobs_ended(tmp_path) == n_jobs


def test_an_open_cluster_gives_its_jobs_back_between_fits(slurm, store, tmp_path):
    lines = slurm(*PYTHON, "-c", BETWEEN_FITS, *SCRIPT).splitlines()
    assert lines == [" ".join(fit("select", store).get_feature_names_out())] * 2
    assert jobs_ended(tmp_path) == 2
