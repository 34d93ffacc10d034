"""An SSH server on loopback that answers as Windows OpenSSH does, with a folder for its drive C:."""

import contextlib
import errno
import ntpath
import os
import socket
import threading

import paramiko

from tests.rigs.ports import LOOPBACK
from tests.rigs.sessions import write


def found_blindly(folder, relative, key):
    """The file that a path leads to where names with the same key are one. A new name keeps its spelling."""
    for name in filter(None, relative.split("/")):
        there = os.listdir(folder) if os.path.isdir(folder) else []
        folder = folder / next((each for each in there if key(each) == key(name)), name)
    return folder


class _Login(paramiko.ServerInterface):
    def __init__(self, rig):
        self.rig = rig

    def get_allowed_auths(self, username):
        return "publickey"

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL if key == self.rig.client_key else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, chanid):
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        def answer():
            channel.recv(1)  # until the client has ended its input
            found = self.rig.variables if command == b"cmd /c set CLAUDE_" else {}
            channel.sendall("".join(f"{k}={v}\r\n" for k, v in found.items()).encode())
            if not found:
                channel.sendall_stderr(b"Environment variable %b not defined\r\n" % command.split()[-1])
            channel.send_exit_status(0 if found else 1)
            channel.close()

        threading.Thread(target=answer, daemon=True).start()
        return True


def _status(method):
    def call(*arguments):
        try:
            result = method(*arguments)
        except OSError as error:
            return paramiko.SFTPServer.convert_errno(error.errno)
        return paramiko.SFTP_OK if result is None else result

    return call


class _Handle(paramiko.SFTPHandle):
    def write(self, offset, data):
        return paramiko.SFTP_FAILURE if self.rig.disk_is_full else super().write(offset, data)


class _Drive(paramiko.SFTPServerInterface):
    def __init__(self, login):
        self.rig = login.rig

    def canonicalize(self, path):
        return self.rig.canonical(path)

    def real(self, path):
        return self.rig.on_disk(path)

    @_status
    def list_folder(self, path):
        return [paramiko.SFTPAttributes.from_stat(each.stat(), each.name) for each in self.real(path).iterdir()]

    @_status
    def stat(self, path):
        return paramiko.SFTPAttributes.from_stat(self.real(path).stat())

    lstat = stat

    @_status
    def open(self, path, flags, attributes):
        handle, descriptor = _Handle(flags), os.open(self.real(path), flags | getattr(os, "O_BINARY", 0))
        handle.rig = self.rig
        handle.readfile = handle.writefile = os.fdopen(descriptor, "wb" if flags & os.O_WRONLY else "rb", 0)
        return handle

    @_status
    def chattr(self, path, attributes):
        if attributes.st_size is not None:
            os.truncate(self.real(path), attributes.st_size)
        if attributes.st_mtime is not None:
            os.utime(self.real(path), (attributes.st_atime, attributes.st_mtime))

    @_status
    def posix_rename(self, old, new):
        os.replace(self.real(old), self.real(new))

    @_status
    def rename(self, old, new):
        if self.real(new).exists():
            raise FileExistsError(errno.EEXIST, "File exists")
        os.rename(self.real(old), self.real(new))

    @_status
    def remove(self, path):
        self.real(path).unlink()

    @_status
    def mkdir(self, path, attributes):
        self.real(path).mkdir()

    @_status
    def rmdir(self, path):
        self.real(path).rmdir()


class WindowsServer:
    name, home_path = "windows", "/C:/Users/Bob"

    def __init__(self, drive):
        self.drive = drive
        self.home = self.on_disk(self.home_path)
        self.variables, self.disk_is_full = {}, False
        self.host_key, self.client_key = paramiko.ECDSAKey.generate(), paramiko.ECDSAKey.generate()
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self.home.mkdir(parents=True)
        threading.Thread(target=self._serve, daemon=True).start()

    def canonical(self, path):
        return "/" + ntpath.normpath(ntpath.join(self.home_path[1:], path.removeprefix("/"))).replace("\\", "/")

    def on_disk(self, path):
        if path[:3].upper() != "/C:" or "\\" in path:
            raise FileNotFoundError(2, "No such file")
        return found_blindly(self.drive, path[4:], str.lower)

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                transport = paramiko.Transport(self._listener.accept()[0])
                transport.add_server_key(self.host_key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _Drive)
                transport.start_server(threading.Event(), _Login(self))

    def close(self):
        self._listener.close()

    def admit(self, computer):
        """Under its name, through paramiko's own transport: the computer is left with no `ssh`."""
        folder, key = computer.home / ".ssh", self.host_key
        write(folder / "config", f"Host {self.name}\n  HostName {LOOPBACK}\n  Port {self.port}\n  User Bob\n")
        known = f"[{LOOPBACK}]:{self.port} {key.get_name()} {key.get_base64()}\n"
        write(folder / "known_hosts", f"@cert-authority * {key.get_name()} {key.get_base64()}\n{known}")
        self.client_key.write_private_key_file(str(folder / "id_ecdsa"))
        computer.env |= {"CCSYNC_SSH": "", "PATH": str(folder)}
