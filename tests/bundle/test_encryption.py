import errno
import re
import subprocess

import pyrage
import pytest

from ccsync.bundle import passphrase
from ccsync.bundle.encryption import encrypt_to_recipients
from ccsync.errors import CcsyncError
from tests.rigs.needs import need_program
from tests.rigs.sessions import write


@pytest.fixture
def session(laptop, desktop):
    desktop.project()
    return laptop.session("a private prompt")


@pytest.mark.slow
@pytest.mark.real_scrypt
def test_to_a_passphrase(session, laptop, desktop):
    laptop.ccsync("pack", "-o", desktop.home / "b", "--encrypt")
    assert "wrong passphrase" in desktop.refused("unpack", "~/b", env={"CCSYNC_PASSPHRASE": "other"})
    assert desktop.actions("unpack", "~/b") == {session.id: "created"}


def test_to_an_age_key(session, laptop, desktop):
    identity, bundle = pyrage.x25519.Identity.generate(), desktop.home / "b"
    key = write(desktop.home / "key", f"# made today\r\n{identity}\r\n")
    wrong = write(desktop.home / "wrong", str(pyrage.x25519.Identity.generate()))
    laptop.ccsync("pack", "-o", bundle, "-r", identity.to_public())
    cut = write(desktop.home / "cut", bundle.read_bytes()[:-5])

    assert "--identity" in desktop.refused("unpack", bundle)
    assert "not encrypted to that key" in desktop.refused("unpack", bundle, "-i", wrong)
    assert "cut short" in desktop.refused("unpack", cut, "-i", key)
    assert desktop.actions("unpack", bundle, "-i", key) == {session.id: "created"}


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_to_an_ssh_key(kind, session, laptop, desktop):
    key = desktop.home / "id"
    subprocess.run([need_program("ssh-keygen"), "-q", "-t", kind, "-N", "", "-C", "a comment", "-f", key], check=True)
    laptop.ccsync("pack", "-o", desktop.home / "b", "-r", f"{key}.pub")
    assert desktop.actions("unpack", "~/b", "-i", key) == {session.id: "created"}


def test_a_recipient_that_is_no_key(session, laptop):
    assert "not a public key" in laptop.refused("pack", "-o", "b", "-r", "age1nonsense", code=2)


def test_a_full_disk_is_not_swallowed():
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        encrypt_to_recipients([b"data"], full, [pyrage.x25519.Identity.generate().to_public()])


def test_a_machine_that_is_too_slow_for_the_key_is_not_told_of_damage():
    sealed = re.sub(rb" \d\d\n", b" 40\n", passphrase.encrypt(b"text", "words"), count=1)
    with pytest.raises(CcsyncError, match="would take too long on this machine"):
        passphrase.decrypt(sealed, "words")
