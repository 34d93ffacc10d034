"""The config file. `config.example.toml` shows every key."""

import os
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import platformdirs
from msgspec import Meta, Struct

from ccsync.errors import CcsyncError
from ccsync.files.private import private_folder, write_atomically
from ccsync.model.exclude import parse_pattern

if TYPE_CHECKING:
    from tomlkit import TOMLDocument

_BACKSLASH_HINT = "Put a Windows path in single quotes, such as 'C:\\Users\\me'."


class RemoteConfig(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One `[remotes.NAME]` section."""

    url: str
    claude_dir: str = "~/.claude"
    encrypt: bool = True
    code: bool = False
    setup: bool | None = None  # with None, only the service's daily push to a store has it
    profile: str = ""
    endpoint: str = ""
    region: str = ""
    passphrase_command: str = ""


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """The whole file."""

    default_remote: str = ""
    machine_name: str = ""
    exclude: list[str] = []
    carry: list[str] = []
    machine_settings: list[str] = []
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 60
    follow: bool = True
    passphrase_command: str = ""
    map: dict[str, str] = {}
    remotes: dict[str, RemoteConfig] = {}


def config_path() -> Path:
    """Returns where the config file is, whether or not it exists."""
    if chosen := os.environ.get("CCSYNC_CONFIG"):
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_config_path("ccsync", appauthor=False, roaming=True) / "config.toml"


def load(path: Path) -> Config:
    """Reads the config file. One that does not exist gives the defaults."""
    text = _text(path)
    try:
        values = tomllib.loads(text)
        config = msgspec.convert(values, Config)
    except tomllib.TOMLDecodeError as error:
        hint = _BACKSLASH_HINT if re.search(r'"[^"\n]*\\', text) else "Compare it with config.example.toml."
        raise CcsyncError(f"{path} is not valid TOML: {error}", hint) from None
    except msgspec.ValidationError as error:
        raise _mistake(path, str(error)) from None
    if escaped := next((string for string in _strings(values) if re.search(r"[\x00-\x1f]", string)), None):
        raise CcsyncError(f"{path}: a backslash in {escaped!r} was read as an escape", _BACKSLASH_HINT)
    if config.default_remote not in ("", "local", *config.remotes):
        raise CcsyncError(
            f'{path}: default_remote is "{config.default_remote}", and there is no such remote',
            f"Add [remotes.{config.default_remote}], or remove that line.",
        )
    for pattern in config.carry:
        if not _is_inside_a_checkout(pattern):
            raise CcsyncError(
                f"{path}: carry has {pattern!r}, which is not a path inside a repository",
                'Write it from the top of the repository, with forward slashes, such as "config/.env".',
            )
    carry = [PurePosixPath(each).as_posix().lstrip("/") for each in config.carry]
    return msgspec.structs.replace(config, carry=carry, exclude=[_excluding(path, each) for each in config.exclude])


def _excluding(path: Path, pattern: str) -> str:
    try:
        return parse_pattern(pattern)
    except ValueError as error:
        hint = 'A pattern is a path, a glob or the name of a folder, such as "~/clients/*" or "scratch".'
        raise CcsyncError(f"{path}: {pattern!r} in exclude {error}", hint) from None


def _is_inside_a_checkout(pattern: str) -> bool:
    parts = PurePosixPath(pattern.lstrip("/")).parts  # as in .gitignore, a leading slash means the top
    return bool(parts) and parts[0] != "~" and not {"..", ".git"} & set(parts) and "\\" not in pattern


def edit(path: Path, change: Callable[["TOMLDocument"], None]) -> None:
    """Changes the config file. Comments and layout stay as the user wrote them."""
    import tomlkit

    document = tomlkit.parse(_text(path))
    change(document)
    private_folder(path.parent)
    write_atomically(path, tomlkit.dumps(document).encode())


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise CcsyncError(f"{path} is not UTF-8 text", "Save it again with the encoding UTF-8.") from None


def _mistake(path: Path, said: str) -> CcsyncError:
    """Puts what msgspec says of a key or a value into the user's terms."""
    import difflib

    unknown = re.search(r"unknown field `(.*?)`", said)
    if unknown is None:
        return CcsyncError(f"{path}: {said.replace('`$.', '`')}", "Compare it with config.example.toml.")
    key, in_remote = unknown[1], "$.remotes" in said
    known = (RemoteConfig if in_remote else Config).__struct_fields__
    if in_remote and key in Config.__struct_fields__:
        hint = "It belongs at the top of the file, above the first [section]."
    elif close := difflib.get_close_matches(key, known, 1):
        hint = f'Did you mean "{close[0]}"?'
    else:
        hint = f"The keys are {', '.join(known)}."
    where = " in a remote" if in_remote else ""
    return CcsyncError(f'{path}: unknown key "{key}"{where}', hint)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([*value, *value.values()])
    elif isinstance(value, list):
        for element in value:
            yield from _strings(element)
