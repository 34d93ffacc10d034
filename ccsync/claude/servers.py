"""The definition of one MCP server: what it starts, and which parts of it may be secrets."""

import re
import shlex
from typing import Any

Server = dict[str, Any]

MASK = "..."
_SECRET_FIELDS = ("env", "headers", "oauth")
_PUBLIC_FIELDS = ("type", "command", "headersHelper")
_SECRET_WORD = r"[\w-]*(?:key|token|secret|pass|pwd|credential|auth|bearer|(?<![a-z])pat(?![a-z]))[\w-]*"
_SECRET_OPTION = re.compile(rf"--?(?:{_SECRET_WORD}|header|H)", re.IGNORECASE)
# A value ends where another command may begin, so that a mask never hides what runs.
_VALUE = r"""(?:(?:Bearer|Basic) )?[^\s;&|`$()'"]+"""
_NAMED_SECRET = re.compile(
    rf"""(://)[^/\s@]+(?=@)|(://[^\s?]*\?)[^\s;|`$()'"]+|({_SECRET_WORD}["']?(?:=|: ?)["']?){_VALUE}"""
    rf"|((?:^|\s)--{_SECRET_WORD} )(?!-){_VALUE}",
    re.IGNORECASE,
)
_POSSIBLE_SECRET = re.compile(rf"(\b[A-Z][A-Z0-9_]+=|^-p){_VALUE}|(^|[/= ])(?=[\w-]*\d)[\w-]{{24,}}(?=$|[/ ])")


def is_server_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_. -]{0,127}", name))


def masked(server: Server) -> Server:
    """Returns the definition with a mask in the place of each value that may be a secret."""
    result: Server = {}
    for key, value in server.items():
        if key in _SECRET_FIELDS and isinstance(value, dict):
            result[key] = dict.fromkeys(value, MASK)
        elif key == "args" and isinstance(value, list):
            words = [str(word) for word in value]
            result[key] = [
                MASK if _SECRET_OPTION.fullmatch(before) else _masked_text(word)
                for before, word in zip(["", *words], words, strict=False)
            ]
        elif isinstance(value, str):
            result[key] = value if key in _PUBLIC_FIELDS and " " not in value else _masked_text(value)
        else:
            result[key] = value
    return result


def may_hold_secrets(server: Server) -> bool:
    return masked(server) != server


def description(server: Server) -> str:
    """Returns what the server runs or calls, with no secret in it."""
    shown = masked(server)
    arguments = shown.get("args") if isinstance(shown.get("args"), list) else None
    text = shlex.join([str(shown["command"]), *(arguments or ())]) if "command" in shown else str(shown.get("url"))
    if shown.get("env") and isinstance(shown["env"], dict):
        text += f", with {', '.join(shown['env'])} set"
    return f"{text}, and {shown['headersHelper']}" if "headersHelper" in shown else text


def without_secrets(line: str) -> str:
    """Returns a command or a URL with a mask for each value that its name shows to be a secret."""
    return _NAMED_SECRET.sub(_with_mask, line)


def _masked_text(text: str) -> str:
    return _POSSIBLE_SECRET.sub(_with_mask, without_secrets(text))


def _with_mask(found: re.Match[str]) -> str:
    return "".join(filter(None, found.groups())) + MASK
