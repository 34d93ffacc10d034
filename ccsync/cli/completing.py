"""What the shell offers for a remote or a session. It never connects, prompts or fails."""

import os
import re
import shlex
from collections.abc import Callable
from typing import TypeVar

import click
from click.shell_completion import CompletionItem

from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.folder_store import LOCAL
from ccsync.errors import CcsyncError
from ccsync.model.items import Session
from ccsync.model.text import plain
from ccsync.profile import Profile

T = TypeVar("T")


# Anything more would be a risk in a word that the shell pastes into the command line.
_HARMLESS = re.compile(r"\w[\w .,+()-]*")


def remote_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    names = _asked(context, lambda endpoints: [LOCAL, *(remote.name for remote in endpoints.own)])
    return sorted(name for name in names if name.startswith(typed))


def session_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    def sessions(endpoints: Endpoints) -> list[Session]:
        return endpoints.here.scan(transcripts_only=True).sessions()

    # zsh and fish quote an offer themselves; bash pastes it as it is.
    last_word = os.environ.get("COMP_WORDS", "").rpartition("\n")[2]
    must_quote = os.environ.get("_CCSYNC_COMPLETE") == "bash_complete" and not last_word.startswith(("'", '"'))
    offers = {}
    for session in _asked(context, sessions):
        by_name = _HARMLESS.fullmatch(session.title)
        if by_name and session.title.startswith(typed):
            offers[shlex.quote(session.title) if must_quote else session.title] = ""
        elif session.id.startswith(typed):
            offers[session.id] = plain(session.title)
    return [CompletionItem(word, help=title or None) for word, title in sorted(offers.items())]


def folders(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    return [CompletionItem(typed, type="dir")]


def _asked(context: click.Context, question: Callable[[Endpoints], list[T]]) -> list[T]:
    claude_dir = context.params.get("claude_dir") or context.find_root().params.get("claude_dir")
    try:
        with Endpoints(Profile(claude_dir)) as endpoints:
            return question(endpoints)
    except (CcsyncError, OSError):
        return []
