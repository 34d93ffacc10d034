"""Takes what may be private out of an error's text."""

import contextlib
import getpass
import os
import re
import socket
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from ccsync.endpoints.base import Endpoint

_HIDDEN = "..."
_MAY_BE_PRIVATE = re.compile(
    r"""(?<=\bhost\ )(?!key\b)\S+ | (?<=\bhostname\ )\S+  # ssh names what the user's config has for an alias
    | (?<=custom-process:\ )[\s\S]+  # what the user's program for credentials has printed
    | "[^"]*" | (?<!\w)'[^']*'
    | (?:[A-Za-z]:[/\\]|(?<![^\s(])[/\\~]) (?:[^:\n]*(?=:\ ) | [^\s`]*)  # a path before a reason may have spaces
    | [^\s`(]*\w(?:[/\\@=]|:\S|\.\w)[^\s`]*?(?=[.,:)]?(?:[\s`]|$))  # an address, a URL, an ARN
    | \b(?=\w*\d)\w{12,}  # the id of an account or of a key
    """,
    re.VERBOSE,
)
_PUBLIC = re.compile(
    r"s3://BUCKET/PREFIX|(s3|kms):[A-Z][A-Za-z]+|[a-z0-9]+://,?|(store|settings)\.json|~/\.ssh/known_hosts"
)


def private_words(remote: Endpoint) -> set[str]:
    """Returns the names of the user, of this machine, and of what the remote's settings name."""
    settings = remote.settings
    texts = [remote.name, unquote(remote.url.partition("://")[2]), settings.profile, settings.endpoint]
    texts += [Path.home().name, socket.gethostname(), os.environ.get("AWS_PROFILE", "")]
    with contextlib.suppress(OSError, KeyError, ImportError):
        texts.append(getpass.getuser())
    words = {word for text in texts for word in re.findall(r"[\w-]+", text)}
    return words - {"ccsync", "store", "remote", "s3", "aws", "sso", "login", "default"}


def without_private(text: str, words: Iterable[str]) -> str:
    """Returns the text without these words, and without anything in the form of a path, an address or an id."""
    text = _MAY_BE_PRIVATE.sub(lambda found: found[0] if _PUBLIC.fullmatch(found[0]) else _HIDDEN, text)
    for word in words:
        text = re.sub(rf"(?<![\w-]){re.escape(word)}(?![\w-])", _HIDDEN, text)
    return re.sub(r"\.\.\.( ?\.)+", _HIDDEN, text)
