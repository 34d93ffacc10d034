"""The service as a process: one for each host, started by a hook, and replaced by an upgrade."""

import json
import os
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from ccsync.service.folder import Address
from ccsync.service.status import running_service
from ccsync.service.windows_copy import copy_of
from tests.rigs.computer import INSTALLED
from tests.rigs.needs import linux_only, need, need_program, posix_only
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service.scenes import fire


@pytest.fixture
def session(laptop, folder_store):
    laptop.ccsync("hooks", "install", "shelf")
    return laptop.session("begin")


def test_a_hook_starts_it_and_stop_ends_it(laptop, session):
    assert "not running" in laptop.ccsync("service", "status", code=3).out
    hooks = [threading.Thread(target=fire, args=(laptop, "Stop", session)) for _ in range(3)]
    for each in hooks:
        each.start()
    for each in hooks:
        each.join()
    laptop.wait_for_automatic_push("shelf")
    assert laptop.ccsync("service", "status", "--json").json["pid"] == laptop.service.pid

    assert laptop.ccsync("service", "stop", "--json").json == {"stopped": True}

    until(lambda: not laptop.background())
    assert laptop.ccsync("service", "stop", "--json").json == {"stopped": False}
    assert not (laptop.claude / "ccsync/following").exists()


def test_without_init_it_says_so(laptop):
    assert "ccsync init" in laptop.installed("service", "run", code=1).err
    assert "ccsync init" in laptop.refused("pause")


@pytest.mark.slow
def test_in_the_foreground_it_takes_over_and_ends_at_a_signal(laptop, session):
    posix_only()
    laptop.start_service()
    with laptop.start("service", "run") as process:
        until(lambda: laptop.service.pid == process.pid)
        process.terminate()
        assert process.wait(20) == 0 and b"Traceback" not in process.stderr.read()
    assert not laptop.background()


@pytest.mark.slow
def test_an_upgrade_replaces_it_and_a_removal_ends_it(laptop, folder_store):
    posix_only()
    laptop.install_ccsync()
    laptop.ccsync("hooks", "install", "shelf")
    folder, program = laptop.service_folder, laptop.home / ".local/bin/ccsync"
    folder.write("installed", folder.installed()._replace(command=[str(program)]))
    laptop.start_service()
    pid, upgraded = laptop.service.pid, laptop.home / "upgraded"

    laptop.install_ccsync(before=f"open({str(upgraded)!r}, 'w')")

    until(lambda: upgraded.exists() and running_service(folder))
    assert laptop.service.pid == pid
    program.unlink()
    until(lambda: not running_service(folder))


@pytest.mark.slow
def test_each_host_that_shares_the_home_has_its_own(laptop, desktop, session):
    linux_only()
    elsewhere = [need_program("unshare"), "--map-root-user", "--net", sys.executable, "-c", _WITH_LOOPBACK]
    need(subprocess.run([*elsewhere, "/bin/true"]).returncode == 0, "a network namespace")
    laptop.start_service()
    with subprocess.Popen(
        [*elsewhere, *INSTALLED, "service", "run"], env=laptop.env, stderr=subprocess.DEVNULL
    ) as other:
        try:
            until(lambda: len(list(laptop.claude.glob("ccsync/service/address-*.json"))) == 2)
            for number in range(3):
                fire(laptop, "Stop", session.say(str(number)))
            laptop.wait_for_automatic_push("shelf")
            laptop.ccsync("hooks", "uninstall")
            assert other.wait(30) == 0
        finally:
            other.kill()
    assert desktop.actions("pull", "shelf", "--all") == {session.id: "created"}
    assert desktop.find(session.id).prompts == session.prompts


_WITH_LOOPBACK = (
    "import fcntl, os, socket, struct, sys;"
    "fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH14x', b'lo', 1));"  # SIOCSIFFLAGS: up
    "os.execv(sys.argv[1], sys.argv[1:])"
)


def test_a_stranger_on_its_old_port_learns_no_credentials(laptop, session):
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        folder, heard = laptop.service_folder, []
        folder.write(folder.address_name, Address(stranger.getsockname()[1], "password", "reply"))

        def listen():
            with stranger.accept()[0] as connection:
                stranger.close()
                connection.sendall(b'{"reply": "a guess"}\n')
                heard.append(connection.makefile().read())

        listening = threading.Thread(target=listen)
        listening.start()
        fire(laptop, "SessionStart", session, source="startup")
        listening.join()
    assert list(map(json.loads, heard)) == [{"password": "password"}]


def test_it_answers_nobody_without_the_password(laptop, session):
    laptop.start_service()
    address = laptop.service_folder.read(laptop.service_folder.address_name, Address)
    with socket.create_connection(("127.0.0.1", address.port)) as connection:
        connection.sendall(b'{"password": "a guess"}\n')
        assert connection.recv(100) == b""
    assert os.name == "nt" or (laptop.claude / "ccsync/service").stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_one_that_hangs_stops_no_prompt(laptop, session):
    laptop.start_service()
    laptop.service.suspend()
    assert "does not answer" in fire(laptop, "UserPromptSubmit", session, prompt="hello")["systemMessage"]


@pytest.mark.slow
def test_many_turns_leave_no_more_threads_or_open_files(laptop, desktop, session):
    def after(turns):
        for number in range(turns):
            fire(laptop, "UserPromptSubmit", session, prompt="hello")
            fire(laptop, "Stop", session.say(str(number)))
            laptop.wait_until_idle()
        service = psutil.Process(laptop.service.pid)
        return service.num_threads() + (service.num_handles() if os.name == "nt" else service.num_fds())

    assert after(2) + 4 >= after(15)


def test_the_copy_for_windows_follows_an_upgrade(tmp_path):
    record = write(tmp_path / "packages/ccsync-1.dist-info/RECORD", "")
    write(tmp_path / "packages/ccsync/__init__.py", "one")
    first = copy_of(tmp_path / "packages")
    assert copy_of(tmp_path / "packages") == first
    record.parent.rename(tmp_path / "packages/ccsync-2.dist-info")
    write(tmp_path / "packages/ccsync/__init__.py", "two")
    assert (copy_of(tmp_path / "packages") / "ccsync/__init__.py").read_text() == "two" and not first.exists()
