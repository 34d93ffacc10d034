"""What an encrypted store can learn, and what it cannot get away with."""

import re
import shutil

import pytest

from tests.rigs.computer import PASSPHRASE


def pushed(laptop, vault, prompt):
    """The session, and its bundle."""
    before, session = set(vault.glob("bundles/*")), laptop.session(prompt)
    laptop.ccsync("push", "vault")
    (bundle,) = set(vault.glob("bundles/*")) - before
    return session, bundle


def test_nothing_in_its_names_or_bytes_tells_anything(laptop, bucket):
    session = laptop.session("a private prompt").with_sidecars().rename("a private title")
    bucket.add_to(laptop)
    laptop.ccsync("push", "s3")
    stored = bucket.objects()

    assert stored.pop("store.json") == b'{"format": 4}\n'
    assert all(re.fullmatch(r"(keys|bundles|log)/[0-9a-f]{32}", name) for name in stored)
    assert all(data.startswith(b"age-encryption.org/v1\n") for data in stored.values())
    for secret in ("private", session.id[:8], "laptop", "code/app", "age1"):
        assert not any(secret.encode() in data for data in stored.values())


@pytest.mark.parametrize("how", ["altered", "swapped", "plaintext"])
def test_a_bundle_that_was_tampered_with_is_refused_by_name(how, laptop, desktop, vault):
    (victim, bundle), (other, other_bundle) = (pushed(laptop, vault, prompt) for prompt in "ab")
    laptop.ccsync("pack", victim.id, "-o", "~/plain", "--allow-secrets")
    altered = bytearray(bundle.read_bytes())
    altered[-30] ^= 1
    forged = {
        "altered": altered,
        "swapped": other_bundle.read_bytes(),
        "plaintext": (laptop.home / "plain").read_bytes(),
    }
    bundle.write_bytes(forged[how])

    done = desktop.ccsync("pull", "vault", "--all", code=3)

    assert f"bundles/{bundle.name}" in done.err and victim.id[:8] in done.err
    assert list(desktop.sessions()) == [other.id]
    assert bundle.name in desktop.ccsync("store", "verify", "vault", "--read-data", code=1).err
    laptop.ccsync("store", "verify", "vault", "--rebuild", code=3)
    laptop.ccsync("push", "vault")
    assert desktop.actions("pull", "vault", "--all")[victim.id] == "created"


@pytest.mark.parametrize("how", ["swapped", "plaintext"])
def test_a_log_entry_that_was_tampered_with_is_refused_by_name(how, laptop, desktop, vault, folder_store):
    pushed(laptop, vault, "a")
    (entry,) = vault.glob("log/*")
    other, _ = pushed(laptop, vault, "b")
    laptop.ccsync("push", "shelf")
    donors = set((vault if how == "swapped" else folder_store).glob("log/*")) - {entry}
    entry.write_bytes(donors.pop().read_bytes())

    assert f"log/{entry.name}" in desktop.ccsync("pull", "vault", "--all", code=3).err
    assert list(desktop.sessions()) == [other.id]


def test_a_store_cannot_turn_its_encryption_off(laptop, desktop, vault):
    pushed(laptop, vault, "a")
    next(vault.glob("keys/*")).unlink()
    laptop.session("b")
    assert "key file of vault is missing" in laptop.ccsync("push", "vault", code=3).err
    assert all(path.read_bytes().startswith(b"age-") for path in [*vault.glob("bundles/*"), *vault.glob("log/*")])
    desktop.lose_ccsync_state()
    assert "nothing unencrypted is accepted" in desktop.refused("pull", "vault")


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[:-1],
    "another salt": lambda data: data[:34] + bytes([data[34] ^ 1]) + data[35:],
    "another last byte": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "gone": None,
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_key_is_found_and_written_again(how, laptop, desktop, vault):
    session, _ = pushed(laptop, vault, "a")
    (key,) = vault.glob("keys/*")
    key.write_bytes(DAMAGE[how](key.read_bytes())) if DAMAGE[how] else key.unlink()
    desktop.lose_ccsync_state()
    no_passphrase = {"CCSYNC_PASSPHRASE": None}

    assert "store passwd" in laptop.ccsync("store", "verify", "vault", code=1, env=no_passphrase).err
    said = desktop.refused("pull", "vault", "--all")
    assert "store passwd" in said and "wrong passphrase" not in said
    assert session.id[:8] in laptop.ccsync("list", "vault", env=no_passphrase).out

    laptop.ccsync("store", "passwd", "vault", env=no_passphrase | {"CCSYNC_NEW_PASSPHRASE": PASSPHRASE})
    laptop.ccsync("store", "verify", "vault", "--read-data")
    assert desktop.actions("pull", "vault", "--all") == {session.id: "created"}


def test_a_store_that_lost_all_but_its_data_gets_no_new_identity(laptop, desktop, vault):
    session, _ = pushed(laptop, vault, "a")
    shutil.rmtree(vault / "keys")
    (vault / "store.json").unlink()
    desktop.lose_ccsync_state()
    assert "has no key" in desktop.refused("remote", "add", "vault", vault)
    laptop.ccsync("remote", "add", "vault", vault)
    laptop.ccsync("store", "passwd", "vault", env={"CCSYNC_NEW_PASSPHRASE": PASSPHRASE})
    assert desktop.actions("pull", "vault", "--all") == {session.id: "created"}


@pytest.mark.parametrize(("phrase", "is_weak"), [("Password123!", True), ("plum gravel onset hinge", False)])
def test_a_new_passphrase_comes_with_its_warnings(phrase, is_weak, laptop, tmp_path):
    said = laptop.ccsync("remote", "add", "vault", tmp_path / "vault", env={"CCSYNC_PASSPHRASE": phrase}).err
    assert "cannot be recovered" in said and ("weak" in said) == is_weak


def test_two_machines_create_a_store_at_once(laptop, desktop, computer):
    # Each makes its own, and then the sync tool that carries the folder joins the two.
    for each in (laptop, desktop):
        each.session(each.name)
        each.ccsync("remote", "add", "vault", each.home / "vault")
        each.ccsync("push", "vault")
    for source, destination in ((laptop, desktop), (desktop, laptop)):
        shutil.copytree(source.home / "vault", destination.home / "vault", dirs_exist_ok=True)
    third = computer("third", "cy")
    third.ccsync("remote", "add", "vault", laptop.home / "vault")

    for each in (laptop, desktop, third):
        each.ccsync("pull", "vault", "--all")
        assert sorted(session.prompts for session in each.sessions().values()) == [["desktop"], ["laptop"]]

    next(laptop.home.glob("vault/keys/*")).unlink()
    assert "a key file of vault is missing" in laptop.ccsync("store", "verify", "vault", code=1).err


def test_the_passphrase_is_needed_once_and_can_be_changed(laptop, desktop, vault):
    pushed(laptop, vault, "a")
    desktop.ccsync("pull", "vault", "--all", env={"CCSYNC_PASSPHRASE": None})
    laptop.ccsync("store", "passwd", "vault", env={"CCSYNC_NEW_PASSPHRASE": "new"})
    assert len(list(vault.glob("keys/*"))) == 1

    desktop.lose_ccsync_state()
    assert "no terminal" in desktop.refused("list", "vault", env={"CCSYNC_PASSPHRASE": None})
    assert "wrong passphrase" in desktop.refused("list", "vault")
    assert desktop.ccsync("list", "vault", "--all", "--json", env={"CCSYNC_PASSPHRASE": "new"}).json["sessions"]


def test_the_passphrase_comes_from_a_prompt_or_a_command(laptop, desktop, tmp_path):
    for each in (laptop, desktop):
        del each.env["CCSYNC_PASSPHRASE"]
    done = laptop.ccsync("remote", "add", "vault", tmp_path / "vault", typed=f"{PASSPHRASE}\n" * 2)
    assert PASSPHRASE not in done.out + done.err

    desktop.configure(f"passphrase_command = 'echo {PASSPHRASE}'")
    assert "Joined" in desktop.ccsync("remote", "add", "vault", tmp_path / "vault").out


def test_an_encrypted_store_cannot_be_joined_as_a_plain_one(laptop, computer, vault):
    pushed(laptop, vault, "begin")
    shutil.rmtree(vault / "keys")
    assert "is encrypted" in computer("new", "cy").refused("remote", "add", "vault", vault, "--no-encrypt")


def test_a_key_file_of_another_store_is_found(laptop, vault, tmp_path):
    pushed(laptop, vault, "begin")
    laptop.ccsync("remote", "add", "other", tmp_path / "other")
    shutil.rmtree(vault / "keys")
    shutil.copytree(tmp_path / "other/keys", vault / "keys")
    assert "passwd" in laptop.ccsync("store", "verify", "vault", "--read-data", code=1).err


def test_a_remote_stays_while_this_machine_has_its_only_key(laptop, vault):
    pushed(laptop, vault, "begin")
    shutil.rmtree(vault / "keys")
    assert "store passwd vault" in laptop.refused("remote", "remove", "vault")
    laptop.ccsync("store", "passwd", "vault", env={"CCSYNC_NEW_PASSPHRASE": PASSPHRASE})
    laptop.ccsync("remote", "remove", "vault")


def test_a_remote_whose_store_is_gone_can_be_removed(laptop, vault):
    shutil.rmtree(vault)
    assert laptop.ccsync("remote", "remove", "vault", "--json").json == {"removed": "vault"}
