import json
import random
import string

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.rigs.sessions import write
from tests.transfer.test_credentials import AWS_ID, AWS_SECRET, PASSWORD

# Made here, so that no scanner of repositories takes this file for a leak.
SECRET = "sk_" + "live_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=24))


@pytest.fixture(autouse=True)
def shared_rule_cache(laptop, tmp_path_factory):
    """Compiling the rules takes seconds."""
    laptop.env["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")


@pytest.fixture
def leaky(laptop):
    return laptop.session("begin").say("show the key", answer=f"here it is:\n{SECRET}\nuse it")


def test_scan_names_kind_session_file_and_line_but_no_value(laptop, leaky):
    sidecar = write(leaky.folder / "tool-results/env.txt", "filler\n" * 300_000 + f"STRIPE={SECRET}\n")
    found = laptop.ccsync("scan", "--json", code=1)
    places = {(each["session"], each["file"], each["line"]) for each in found.json["findings"]}
    assert places == {(leaky.id, str(leaky.path), 5), (leaky.id, str(sidecar), 300_001)}
    said = laptop.ccsync("scan", code=1)
    assert "stripe" in said.out.lower() and SECRET[8:] not in said.out + said.err + found.out


def test_a_secret_is_found_behind_each_kind_of_escape(laptop):
    session = laptop.session("begin")
    for text in (f"a\t{SECRET}", f"\x1b[31m{SECRET}\x1b[0m", json.dumps({"output": f"a\n{SECRET}"}), f'key="{SECRET}"'):
        session.say("show", answer=text)
    key = rsa.generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    write(laptop.claude / "file-history" / session.id / "0123abcd@v1", b"# the key\n" + key)
    session.say("show", answer=key.decode())
    found = {(each["file"][-3:], each["line"]) for each in laptop.ccsync("scan", "--json", code=1).json["findings"]}
    assert found == {("@v1", 2), *(("onl", line) for line in (5, 8, 11, 14, 17))}


def test_a_plain_pack_is_refused_and_leaves_no_file(laptop, leaky):
    assert "--encrypt" in laptop.refused("pack", "-o", "out")
    assert not list(laptop.cwd.iterdir())
    laptop.ccsync("pack", "-o", "out", "--allow-secrets")
    assert (laptop.cwd / "out").exists()


def test_only_an_unencrypted_store_that_is_no_folder_is_guarded(laptop, leaky, bucket, folder_store):
    bucket.add_to(laptop, "--no-encrypt")
    assert "--allow-secrets" in laptop.refused("push", "s3")
    assert list(bucket.objects()) == ["store.json"]
    assert laptop.actions("push", "shelf") == laptop.actions("push", "s3", "--allow-secrets") == {leaky.id: "stored"}


def test_uncommitted_code_is_scanned_too(laptop):
    laptop.session("begin")
    laptop.git("init")
    write(laptop.cwd / "settings.py", f"KEY = '{SECRET}'")
    assert "secret" in laptop.refused("pack", "--code", "-o", "~/out")


def test_a_recorded_session_raises_no_alarm(laptop, client):
    laptop.project()
    client.record_busy_session(laptop)
    assert "No secrets in 1 session" in laptop.ccsync("scan").out


def test_markdown_hides_a_secret_key_and_a_password_along_with_the_key_id(laptop):
    session = laptop.session(f"aws_access_key_id = {AWS_ID}\naws_secret_access_key = {AWS_SECRET}")
    session.use("Bash", f"DB_PASSWORD={PASSWORD}\n", command="cat .env")
    laptop.ccsync("show", "--tools", "-o", "out.md")
    written = (laptop.cwd / "out.md").read_text()
    assert "DB_PASSWORD=[masked]" in written and not any(each in written for each in (AWS_SECRET, PASSWORD))


def test_a_lone_password_stops_a_plain_pack(laptop):
    laptop.session(f"export DB_PASSWORD={PASSWORD}")
    assert PASSWORD not in laptop.refused("pack", "-o", "out")


def test_markdown_replaces_only_its_own_unchanged_file(laptop):
    laptop.session("begin")
    for _ in range(2):
        laptop.ccsync("show", "-o", "out.md")
    for text in ("# My notes\n", "My remark\n" + (laptop.cwd / "out.md").read_text()):
        write(laptop.cwd / "out.md", text)
        assert "exists" in laptop.refused("show", "-o", "out.md") and (laptop.cwd / "out.md").read_text() == text


@pytest.mark.parametrize("with_ccsync", [False, True])
def test_removing_a_machine_leaves_nothing_of_it(with_ccsync, laptop, desktop, connect_with):
    del laptop.env["XDG_CACHE_HOME"]
    connect_with(laptop, desktop, ccsync=with_ccsync)
    laptop.ccsync("remote", "add", "far", "desktop")
    desktop.session().typed("WORDS-FROM-THERE")
    for command in (["list", "far"], ["pull", "far", "-n"], ["search", "words", "--from", "far"]):
        laptop.ccsync(*command, "--all")

    def files_with_them():
        return [path for path in laptop.home.rglob("*") if path.is_file() and b"FROM-THERE" in path.read_bytes()]

    assert any(b"bin/ccsync" in path.read_bytes() for path in laptop.home.rglob("cache.sqlite")) == with_ccsync
    assert files_with_them()
    laptop.ccsync("remote", "remove", "far")
    assert not files_with_them()


@pytest.mark.parametrize("before", ["", "a long way into the prompt, " * 14])
def test_scan_does_not_show_a_secret_in_the_title(before, laptop):
    laptop.session(f"{before}{SECRET}")
    assert SECRET[:8] not in laptop.ccsync("scan", "--json", code=1).out
