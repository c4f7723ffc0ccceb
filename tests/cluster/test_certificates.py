import os
import shutil
import ssl
import subprocess
from contextlib import suppress

import pytest

from tests.cluster.programs import DEPLOY

# OTHER_OPENSSLS lists further versions of the program to test, by path, with spaces between.
PROGRAMS = [shutil.which("openssl"), *os.environ.get("OTHER_OPENSSLS", "").split()]


@pytest.fixture(params=PROGRAMS)
def make(request, tmp_path):
    """Runs the script in an empty folder. Shell code may run `before` each call of openssl."""

    def run(folder, before=""):
        shim.write_text(f'#!/bin/sh\n{before}\nexec {request.param} "$@"\n')
        shim.chmod(0o755)
        env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(home)}
        command = [DEPLOY / "make-certificates.sh", folder]
        return subprocess.run(command, cwd=home, env=env, process_group=0, check=False).returncode

    shim, home = tmp_path / "openssl", tmp_path / "home"
    home.mkdir()
    run.files = lambda: {path.name: path for path in home.rglob("*") if path.is_file()}
    return run


def shake_hands(server_folder, client_folder):
    """A mutual handshake in memory, as strict as Python 3.13's."""
    ends, (there, back) = [], (ssl.MemoryBIO(), ssl.MemoryBIO())
    for folder, serves in (client_folder, False), (server_folder, True):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(server_folder / "ca.pem")
        context.load_cert_chain(folder / "member.pem", folder / "member.key")
        ends.append(context.wrap_bio(*((there, back) if serves else (back, there)), serves))
    for end in ends * 2:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends[1].getpeercert()["subject"]


def test_the_certificates_admit_their_holder_and_nobody_else(make, tmp_path):
    assert make("our tls") == 0
    assert sorted(make.files()) == ["ca.pem", "member.key", "member.pem"]
    assert make.files()["member.key"].stat().st_mode & 0o077 == 0
    assert make("theirs") == 0
    ours, theirs = tmp_path / "home/our tls", tmp_path / "home/theirs"
    assert shake_hands(ours, ours) == ((("commonName", "distsel member"),),)
    with pytest.raises(ssl.SSLError):
        shake_hands(ours, theirs)


def test_an_existing_folder_is_left_alone(make):
    assert make("tls") == 0
    key = make.files()["member.key"].read_text()
    assert make("tls") != 0
    assert make.files()["member.key"].read_text() == key


@pytest.mark.parametrize("fault", ["exit 1", "kill -TERM 0"])
def test_a_failure_leaves_nothing(make, fault):
    assert make("tls", f'[ "$1" = x509 ] && {fault}') != 0
    assert not make.files()


def test_not_even_a_kill_leaves_the_key_of_the_authority(make):
    assert make("tls", '[ "$1" = x509 ] && kill -KILL 0') != 0
    keys = [name for name, path in make.files().items() if "PRIVATE KEY" in path.read_text()]
    assert keys == ["member.key"]
