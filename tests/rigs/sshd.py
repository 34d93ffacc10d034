"""A real OpenSSH server on loopback, whose logins land in a scratch home."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.rigs.needs import OTHER_GIT
from tests.rigs.ports import LOOPBACK, free_port, is_listening, running_server

# Where Debian, Fedora, macOS and Arch keep sftp-server: it is on nobody's PATH.
SFTP_SERVER_FOLDERS = ["/usr/lib/openssh", "/usr/libexec/openssh", "/usr/libexec", "/usr/lib/ssh"]


@dataclass(frozen=True)
class SshServer:
    port: int
    pid: int
    folder: Path

    @property
    def client_key(self) -> Path:
        return self.folder / "client_key"

    @property
    def known_hosts(self) -> Path:
        return self.folder / "known_hosts"

    def trust(self, port: int) -> None:
        """Record this server's host key as the one to expect on `port`."""
        kind, key = (self.folder / "host_key.pub").read_text().split()[:2]
        line = f"[{LOOPBACK}]:{port} {kind} {key}\n"
        known = self.known_hosts.read_text() if self.known_hosts.exists() else ""
        if line not in known:
            self.known_hosts.write_text(known + line)

    def ssh_command(self, alias: str = "desktop", port: int | None = None) -> str:
        """An `ssh` command line for which `alias` is this server, reached directly or through a proxy on `port`."""
        port = port or self.port
        self.trust(port)
        config = self.folder / f"ssh_config_{alias}_{port}"
        # ssh ignores $HOME, so every file that it would take from the account's own home is named here.
        config.write_text(
            f"Host {alias}\n"
            f"  HostName {LOOPBACK}\n"
            f"  Port {port}\n"
            "Host *\n"
            f'  IdentityFile "{self.client_key}"\n'
            "  IdentitiesOnly yes\n"
            "  IdentityAgent none\n"
            f'  UserKnownHostsFile "{self.known_hosts}"\n'
            "  GlobalKnownHostsFile none\n"
            "  StrictHostKeyChecking yes\n"
            "  UpdateHostKeys no\n"
            "  BatchMode yes\n"
        )
        return shlex.join(["ssh", "-F", str(config)])


@contextmanager
def sshd(
    scratch: Path,
    home: Path,
    *,
    sftp_only: bool = False,
    env: dict[str, str] | None = None,
    quick: bool = False,
    sftp_server: str = "",
) -> Iterator[SshServer]:
    """Serve `home` over SSH, with `env` set in every login. With `sftp_only`, commands are refused.

    `sftp_server` is a program to use in the place of OpenSSH's.
    `quick` picks a cheap key exchange. The default one is most of what a test that connects a hundred times takes.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    home.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="sshd-", dir=scratch.resolve()))
    for name in ("host_key", "client_key"):
        keygen = [_find("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", str(folder / name)]
        subprocess.run(keygen, check=True, env={"HOME": str(folder)})
    if os.geteuid() == 0 and Path("/run").is_dir():
        Path("/run/sshd").mkdir(exist_ok=True)  # Run as root, sshd insists on its privilege separation folder.

    env = ({"PATH": os.pathsep.join([*OTHER_GIT, os.defpath])} if OTHER_GIT else {}) | (env or {})
    port = free_port()
    config = folder / "sshd_config"
    key_exchange = "KexAlgorithms curve25519-sha256@libssh.org\n" if quick else ""
    sftp_server = sftp_server or openssh_sftp_server()
    config.write_text(_server_config(folder, home.absolute(), port, sftp_only, env, sftp_server) + key_exchange)
    command = [_find("sshd", "/usr/sbin"), "-D", "-e", "-f", str(config)]
    with running_server(command, folder, lambda: is_listening(port)) as process:
        server = SshServer(port, process.pid, folder)
        server.trust(port)
        yield server


def openssh_sftp_server() -> str:
    return _find("sftp-server", *SFTP_SERVER_FOLDERS)


def _server_config(folder: Path, home: Path, port: int, sftp_only: bool, env: dict[str, str], sftp_server: str) -> str:
    # Shells look for their rc files under $HOME; SHLVL stops bash from reading even the system's.
    variables = {"HOME": str(home), "SHLVL": "1", **env}
    settings = " ".join(f'"{name}={value}"' for name, value in variables.items())
    # sshd starts every command in the account's real home, whatever $HOME says. A subsystem's command line
    # arrives in SSH_ORIGINAL_COMMAND too, so one wrapper moves both.
    forced = f'cd {shlex.quote(str(home))} && eval "$SSH_ORIGINAL_COMMAND"'
    if sftp_only:
        # Answers as `ForceCommand internal-sftp` does. That itself would start in the real home whenever the
        # path given to its -d has a space.
        refuse = "echo This service allows sftp connections only.; exit 1"
        forced = f'case "$SSH_ORIGINAL_COMMAND" in {sftp_server}*) ;; *) {refuse} ;; esac; {forced}'
    return (
        f"ListenAddress {LOOPBACK}:{port}\n"
        f'HostKey "{folder / "host_key"}"\n'
        f'AuthorizedKeysFile "{folder / "client_key.pub"}"\n'
        "PidFile none\n"
        "StrictModes no\n"
        "UsePAM no\n"
        "PasswordAuthentication no\n"
        "KbdInteractiveAuthentication no\n"
        "PermitUserRC no\n"
        f"SetEnv {settings}\n"
        f"Subsystem sftp {sftp_server}\n"
        f"ForceCommand {forced}\n"
    )


def _find(program: str, *other_folders: str) -> str:
    found = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), *other_folders]))
    if found is None:
        raise RuntimeError(f"{program} was not found: install OpenSSH's client and server")
    return found
