import json
import os
import time

import pytest

from ccsync.errors import Refused
from ccsync.service.credentials import Credentials
from tests.rigs.homes import settings_of, write_settings
from tests.rigs.sessions import write
from tests.rigs.waiting import until
from tests.service.scenes import fire


def keys(name):
    return {"AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": f"secret-of-{name}"}


def keys_used(bucket):
    return {each.headers["authorization"].partition("Credential=")[2].partition("/")[0] for each in bucket.requests}


def turn(laptop, session, env):
    fire(laptop, "Stop", session.say("more"), env=env)
    laptop.wait_until_idle()


@pytest.mark.slow
def test_the_env_of_claude_codes_settings_does_not_count(laptop, bucket):
    bucket.add_to(laptop, "--default")
    laptop.env = {name: value for name, value in laptop.env.items() if name not in keys("")}
    write(laptop.home / ".aws/credentials", "[default]\naws_access_key_id=mine\naws_secret_access_key=s\n")
    laptop.ccsync("hooks", "install")
    session, theirs = (
        laptop.session("begin"),
        keys("employer") | {"AWS_PROFILE": "bedrock", "XDG_CONFIG_HOME": "/nowhere"},
    )
    write_settings(laptop, settings_of(laptop) | {"env": {"AWS_PROFILE": "bedrock"}})
    write(laptop.cwd / ".claude/settings.json", json.dumps({"env": theirs}))
    theirs["CLAUDE_PROJECT_DIR"] = str(laptop.cwd)

    turn(laptop, session, theirs)
    laptop.wait_for_automatic_push("s3")
    bucket.refuse = lambda request: "ExpiredToken"
    turn(laptop, session, theirs)

    assert keys_used(bucket) == {"mine"}


@pytest.mark.slow
def test_a_window_brings_fresh_keys_which_are_taken_only_when_needed(laptop, bucket):
    bucket.add_to(laptop, "--default")
    laptop.env |= keys("old")
    laptop.ccsync("hooks", "install")
    session = laptop.session("begin")
    fire(laptop, "SessionStart", session, source="startup")
    turn(laptop, session, keys("new"))
    assert keys_used(bucket) == {"old"}

    bucket.refuse = lambda request: "=old/" in request.headers["authorization"] and "ExpiredToken"
    turn(laptop, session, keys("old"))

    laptop.env |= keys("new")
    laptop.wait_for_automatic_push("s3")
    assert keys_used(bucket) == {"old", "new"} and not laptop.service_folder.take_notices()
    assert not any(b"secret-of" in path.read_bytes() for path in laptop.home.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_refused_login_is_tried_again_only_when_something_has_changed(laptop, desktop, connect_with):
    server, session = connect_with(laptop, desktop), laptop.session("begin")
    laptop.ccsync("remote", "add", "box", "desktop", "--default")
    laptop.ccsync("hooks", "install")
    key, logins = server.folder / "client_key.pub", laptop.home / "logins"
    folder, counting = (
        laptop.service_folder,
        write(laptop.home / "ssh", f'case "$*" in *-G*) ;; *) echo >>{logins} ;; esac; exec "$@"'),
    )
    installed = folder.installed()
    folder.write(
        "installed",
        installed._replace(
            environment=installed.environment | {"CCSYNC_SSH": f"sh {counting} {laptop.env['CCSYNC_SSH']}"}
        ),
    )
    away = key.rename(key.with_name("away"))

    told = [fire(laptop, "SessionStart", session, source="startup")]
    for _ in range(6):
        told.append(fire(laptop, "UserPromptSubmit", session, prompt="hello"))
        told.append(fire(laptop, "Stop", session.say("more")))
        time.sleep(1)

    assert len(logins.read_text()) <= 2 and str(told).count("refused the login") == 1
    away.rename(key)
    write(laptop.home / ".ssh/id_new", "")
    until(lambda: session.id in desktop.sessions())


def test_a_new_window_is_worth_a_try_only_now_and_then(monkeypatch):
    credentials, now = Credentials([]), time.time()
    credentials.note_refusal(Refused("no"))
    credentials.allow_another_try(is_asked_for=False)
    with pytest.raises(Refused):
        credentials.raise_if_refused()
    monkeypatch.setattr(time, "time", lambda: now + 700)
    credentials.allow_another_try(is_asked_for=False)
    credentials.raise_if_refused()


def test_an_agent_that_has_gone_is_replaced_at_once(tmp_path):
    credentials, first, second = Credentials([]), write(tmp_path / "first", ""), write(tmp_path / "second", "")
    for offered, used in ((first, first), (second, first)):
        credentials.offer({"SSH_AUTH_SOCK": str(offered)})
        assert os.environ["SSH_AUTH_SOCK"] == str(used)
    first.unlink()
    credentials.offer({"SSH_AUTH_SOCK": str(second)})
    assert os.environ["SSH_AUTH_SOCK"] == str(second) and os.environ["AWS_ACCESS_KEY_ID"] == "dummy"
