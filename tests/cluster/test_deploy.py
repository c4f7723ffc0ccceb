"""The several-hosts recipe of docs/clusters.md, with a network namespace for each host."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

import distsel
from tests.cluster.methods import fit
from tests.cluster.programs import DEPLOY, ip, isolated_host

SCHEDULER = "10.99.0.1"

STRANGER = f"""
import socket, sys
from distributed import Client, Security
if socket.socket().connect_ex(("{SCHEDULER}", 8787)) == 0:
    sys.exit("the dashboard is open")
authority, cert, key = sys.argv[1:]
stranger = Security(tls_ca_file=authority, tls_client_cert=cert, tls_client_key=key)
for address, security in [("tcp", None), ("tls", stranger)]:
    try:
        Client(address + "://{SCHEDULER}:8786", security=security, timeout=1)
    except (OSError, RuntimeError):
        print("refused")
"""


@pytest.fixture
def hosts():
    """Commands that run a program on either of two hosts, which are joined by a cable."""
    with isolated_host("1") as first, isolated_host("2") as second:
        ip(f"link add cable netns {first} type veth peer name cable netns {second}")
        for number, name in enumerate((first, second), 1):
            ip(f"-n {name} address add 10.99.0.{number}/24 dev cable")
            ip(f"-n {name} link set cable up")
        yield [["ip", "netns", "exec", name] for name in (first, second)]


def test_a_job_runs_across_hosts_over_tls_and_strangers_are_refused(hosts, store, tmp_path):
    for folder in ("tls", "other"):
        subprocess.run([DEPLOY / "make-certificates.sh", tmp_path / folder], check=True)
    distsel.write_matrix(tmp_path / "X.zarr", store)
    python = [DEPLOY / "with-tls.sh", tmp_path / "tls", sys.executable, "-m"]
    address = f"tls://{SCHEDULER}:8786"
    scheduler = f"dask scheduler --host {address} --dashboard-address 127.0.0.1:8787"
    worker = f"dask worker {address} --dashboard-address 127.0.0.1:0 --no-nanny"

    with ExitStack() as stack:
        for host, command in zip(hosts, (scheduler, worker), strict=True):
            process = stack.enter_context(subprocess.Popen([*host, *python, *command.split()]))
            stack.callback(process.kill)
        select = ["distsel", "select", tmp_path / "X.zarr", "-k", "30", "--json"]
        answer = subprocess.check_output([*hosts[0], *python, *select, "--scheduler", address])
        keys = [tmp_path / name for name in ("tls/ca.pem", "other/member.pem", "other/member.key")]
        refusals = subprocess.check_output([*hosts[1], sys.executable, "-c", STRANGER, *keys])

    assert json.loads(answer)["features"] == [f"x{j}" for j in fit("select", store).selected_]
    assert refusals.split() == [b"refused"] * 2
