"""Both sides have edited one file."""

import json

import pytest

from tests.rigs.sessions import memory, write

START = "- deploy to OLD\n- tabs\n\n- tabs\n- ruff\n"


def settings(computer):
    return json.loads((computer.claude / "settings.json").read_text())


def set_to(computer, **values):
    return write(computer.claude / "settings.json", json.dumps(values))


def hook(command):
    return {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}


def test_a_corrected_line_stays_corrected_and_a_repeated_one_stays(laptop, desktop, exchange):
    write(memory(laptop), START)
    exchange()
    write(memory(laptop), START.replace("OLD", "NEW"))
    write(memory(desktop), (START + "- mypy\n").replace("\n", "\r\n").encode("utf-8-sig"))
    exchange()
    for each in (laptop, desktop):
        assert memory(each).read_text("utf-8-sig") == START.replace("OLD", "NEW") + "- mypy\n"


def test_a_machine_that_never_had_the_common_version_takes_it_from_the_store(laptop, desktop, third, sync):
    write(laptop.claude / "CLAUDE.md", START)
    sync(laptop, desktop)
    write(laptop.claude / "CLAUDE.md", "first\n" + START)
    write(desktop.claude / "CLAUDE.md", START.replace("- ruff\n", ""))
    for each in (laptop, desktop):
        each.ccsync("push", "shelf", "--setup")
    third.ccsync("pull", "shelf", "--all", "--setup")
    assert (third.claude / "CLAUDE.md").read_text() == "first\n" + START.replace("- ruff\n", "")


def test_both_go_on_after_each_has_merged_by_itself(laptop, desktop, sync):
    write(memory(laptop), "- a\n- b\n- c\n")
    sync(laptop, desktop)
    for word, (own, other) in {"a": (laptop, desktop), "c": (desktop, laptop)}.items():
        write(memory(own), memory(own).read_text().replace(f"- {word}\n", f"- {word}\n- {other.name}\n"))
        own.ccsync("push", "shelf")
    for each in (laptop, desktop):
        each.ccsync("pull", "shelf")
        write(memory(each), memory(each).read_text().replace(f"- {each.name}\n", ""))
    sync(laptop, desktop, laptop)
    assert memory(laptop).read_text() == memory(desktop).read_text() == "- a\n- b\n- c\n"


@pytest.mark.parametrize("way", ["delete the copy", "move it over the file", "write something else"])
def test_a_collision_is_named_until_it_is_settled(laptop, desktop, exchange, way):
    write(memory(laptop), START)
    exchange()
    for each in (laptop, desktop):
        write(memory(each), START.replace("OLD", each.name))
    exchange()
    write(memory(desktop), START.replace("OLD", "desktop again"))
    exchange()
    (copy,) = memory(laptop, "").glob("MEMORY.from-*")
    assert "desktop again" in copy.read_text() and "laptop" in memory(laptop).read_text()
    for said in (laptop.ccsync("status", "shelf").out, laptop.ccsync("doctor", code=1).out):
        assert copy.name in said and "delete the other version" in " ".join(said.split())

    if way == "write something else":
        write(memory(laptop), "both\n")
    copy.replace(memory(laptop) if way == "move it over the file" else laptop.home / "away")
    wanted = memory(laptop).read_text()

    exchange()
    assert "two machines" not in exchange()
    for each in (laptop, desktop):
        assert [path.read_text() for path in memory(each, "").iterdir()] == [wanted]


def test_settling_a_collision_keeps_the_changes_that_did_not_collide(laptop, desktop, exchange):
    write(memory(laptop), "one\ntwo\nthree\nfour\n")
    exchange()
    write(memory(laptop), "ONE\ntwo\nlaptop\nfour\n")
    write(memory(desktop), "one\ntwo\ndesktop\nfour\nfive\n")
    exchange()
    (copy,) = memory(laptop, "").glob("MEMORY.from-*")
    assert copy.read_text() == "ONE\ntwo\ndesktop\nfour\nfive\n"
    copy.unlink()
    exchange()
    for each in (laptop, desktop):
        assert [path.read_text() for path in memory(each, "").iterdir()] == ["ONE\ntwo\nlaptop\nfour\nfive\n"]


@pytest.mark.slow
def test_an_mcp_server_changes_collides_and_goes(laptop, desktop, client, sync):
    def define(computer, command):
        if servers(computer):
            client.run(computer, "mcp", "remove", "tracker", "-s", "user")
        if command:
            client.run(computer, "mcp", "add-json", "tracker", json.dumps({"command": command}), "-s", "user")

    def servers(computer):
        path = computer.home / ".claude.json"
        found = json.loads(path.read_text()).get("mcpServers", {}) if path.exists() else {}
        return [server["command"] for server in found.values()]

    def after_a_round():
        sync(laptop, desktop, laptop, options=["--yes"])
        return servers(laptop), servers(desktop)

    for each in (laptop, desktop):
        each.env |= client.prepare(each)
    for command in ("first", "second"):
        define(laptop, command)
        assert after_a_round() == ([command], [command])
    define(laptop, "mine")
    define(desktop, "theirs")
    assert after_a_round() == (["mine"], ["theirs"])
    assert "claude mcp remove" in " ".join(laptop.ccsync("status", "shelf", "--setup").out.split())
    define(laptop, "")
    assert after_a_round() == (["theirs"], ["theirs"])
    define(laptop, "")
    assert after_a_round() == ([], [])


def test_settings_merge_by_key_and_lists_of_rules_as_sets(laptop, desktop, exchange):
    set_to(laptop, model="opus", theme="dark", permissions={"deny": ["a", "b"]})
    exchange()
    set_to(laptop, model="sonnet", theme="dark", permissions={"deny": ["a", "b", "c"]})
    set_to(desktop, model="opus", verbose=True, permissions={"deny": ["b", "d"]})
    exchange("--yes")
    for each in (laptop, desktop):
        found = settings(each)
        assert sorted(found.pop("permissions")["deny"]) == ["b", "c", "d"]
        assert found == {"model": "sonnet", "verbose": True}


def test_what_needs_consent_waits_and_is_not_taken_for_deleted(laptop, desktop, sync):
    set_to(laptop, model="opus", hooks=hook("ring"), permissions={"allow": ["Bash"], "deny": ["Read(.env)"]})
    assert "ring" in sync(laptop, desktop)
    assert settings(desktop) == {"model": "opus", "permissions": {"deny": ["Read(.env)"]}}
    set_to(desktop, **settings(desktop), theme="dark")
    sync(desktop, laptop)
    assert settings(laptop)["hooks"] and settings(laptop)["theme"] == "dark"
    sync(desktop, options=["--yes"])
    assert settings(desktop) == settings(laptop)

    set_to(laptop, **settings(laptop) | {"hooks": hook("ring twice")})
    sync(laptop, desktop)
    assert settings(desktop)["hooks"] == hook("ring")


def test_a_rule_with_a_path_is_one_rule_on_both_machines(laptop, desktop, sync):
    set_to(laptop, permissions={"deny": [f"Read(/{laptop.home}/private)", "WebFetch"]})
    sync(laptop, desktop, laptop)
    assert (
        len(settings(laptop)["permissions"]["deny"]) == 2
        and str(desktop.home) in settings(desktop)["permissions"]["deny"][0]
    )
    set_to(desktop, permissions={"deny": ["WebFetch"]})
    sync(desktop, laptop, options=["--yes"])
    assert settings(laptop) == settings(desktop)


def test_one_key_collides_and_the_rest_arrives(laptop, desktop, exchange):
    set_to(laptop, model="opus")
    exchange()
    set_to(laptop, model="sonnet")
    set_to(desktop, model="haiku", theme="dark")
    assert "model in" in exchange()
    assert settings(laptop) == {"model": "sonnet", "theme": "dark"}
    (copy,) = laptop.claude.glob("settings.json.from-*")
    copy.replace(laptop.claude / "settings.json")
    exchange()
    assert settings(laptop) == settings(desktop) == {"model": "haiku", "theme": "dark"}
    assert not list(desktop.claude.glob("settings.json.*"))


def test_some_keys_belong_to_one_machine(laptop, desktop, exchange):
    desktop.configure('machine_settings = ["theme"]')
    desktop.ccsync("push", "shelf")  # which tells others where its config file is
    set_to(laptop, theme="dark", model="opus", env={"PATH": "/laptop", "HTTPS_PROXY": "http://proxy", "A": "1"})
    set_to(desktop, theme="light", env={"PATH": "/desktop"})
    assert "Copy by hand" not in exchange("--yes")
    assert "env.HTTPS_PROXY, env.PATH" in laptop.ccsync("push", "shelf", "--setup").out
    assert settings(desktop) == {"theme": "light", "model": "opus", "env": {"PATH": "/desktop", "A": "1"}}
    assert (settings(laptop)["theme"], settings(laptop)["env"]["PATH"]) == ("dark", "/laptop")


@pytest.mark.parametrize("broken", ['{"model": "sonnet",}', "", "[]"])
def test_settings_that_do_not_parse_are_named_and_harm_nothing(laptop, desktop, sync, broken):
    path = set_to(laptop, model="opus")
    sync(laptop, desktop)
    set_to(desktop, model="opus", theme="dark")
    write(path, broken)
    write(laptop.claude / "CLAUDE.md", "arrives")
    sync(desktop)
    assert "settings.json" in sync(laptop, code=3) and path.read_text() == broken
    sync(desktop)
    assert settings(desktop) == {"model": "opus", "theme": "dark"} and (desktop.claude / "CLAUDE.md").exists()


def test_a_remote_can_always_take_the_set_up(laptop, desktop, shared, folder_store):
    for each in (laptop, desktop):
        each.ccsync("remote", "add", "always", folder_store.with_name("always"), "--no-encrypt", "--setup", "--default")
    set_to(laptop, model="opus")
    laptop.ccsync("sync", "--no-setup")
    desktop.ccsync("sync")
    assert not (desktop.claude / "settings.json").exists()
    laptop.ccsync("push")
    assert [each["state"] for each in desktop.ccsync("status", "--json").json["items"]] == ["only-there"]
    assert "Left for you to do" not in desktop.ccsync("pull").out and settings(desktop) == {"model": "opus"}
    for each in (laptop, desktop):
        assert {item["state"] for item in each.ccsync("status", "--json").json["items"]} == {"same"}
