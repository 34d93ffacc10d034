"""What `ccsync init` asks. With --yes each question has its answer."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from ccsync.cli.output import Output
from ccsync.endpoints.base import Endpoint
from ccsync.endpoints.finder import Endpoints
from ccsync.endpoints.this_machine import ThisMachine
from ccsync.model.exclude import is_excluded, parse_pattern
from ccsync.model.request import UserInterface
from ccsync.model.text import count_text, plain
from ccsync.passphrase import generated_passphrase
from ccsync.setup.config_edits import below_home, pattern_for
from ccsync.setup.excluding import PUSHED_BEFORE
from ccsync.setup.places import offered_places

_HOW_TO_KEEP = (
    "Put it in your password manager now, or on paper. Each new machine asks for it once. If you lose it and your "
    "machines, nobody can open the store."
)


class InitQuestions(UserInterface):
    """As the interface of a store, it offers a passphrase for a new one."""

    def __init__(self, output: Output) -> None:
        self.output, self.can_ask = output, output.can_ask
        self.can_make_passphrase = True
        self.generated = ""
        self.passphrases_typed = 0

    def where(self, endpoints: Endpoints) -> str:
        places = offered_places(endpoints)
        chosen = places[0]
        if len(places) > 1:
            chosen = places[
                self.output.choose("Where is your work to be kept?", [each.text for each in places], default=0)
            ]
        if chosen.url:
            return chosen.url
        self.output.tell("Where is your work to be kept? Each of your machines must be able to reach it.")
        for example in ("/a/shared/folder", "[user@]host", "s3://bucket/claude", "rclone:REMOTE:ccsync"):
            self.output.tell(example, "  ")
        return str(click.prompt("Address", err=True)).strip().strip("'\"")

    def secret(self, question: str, *, twice: bool) -> str:
        if not twice:
            self.passphrases_typed += 1
            return self.output.secret(question, twice=False)
        offered = generated_passphrase()
        self.output.tell("The store is encrypted with a passphrase. Here is a strong one:")
        self.output.tell(offered, "  ", colour="green")
        self.output.tell(_HOW_TO_KEEP)
        if self.can_ask and not click.confirm("Use it? With no, you type your own.", default=True, err=True):
            return self.output.secret(question, twice=True)
        self.generated = offered
        return offered

    def about_code(self, remote: Endpoint, given: bool | None) -> bool:
        if given is not None or not (self.can_ask and remote.can_carry_code):
            return remote.settings.code if given is None else given
        is_new = remote.name not in remote.profile.config.remotes
        question = "Take unpushed commits and uncommitted changes along with each session?"
        return click.confirm(question, default=remote.settings.code or is_new, err=True)

    def about_setup(self, remote: Endpoint, given: bool | None) -> bool:
        default = remote.settings.setup is not False
        if given is not None or not self.can_ask:
            return default if given is None else given
        return click.confirm("Keep settings, CLAUDE.md, skills and MCP servers in step?", default=default, err=True)

    def what_to_leave_out(self, here: ThisMachine, patterns: Sequence[str], *, may_have_pushed: bool) -> list[str]:
        """Returns more patterns for `exclude`."""
        if not self.can_ask:
            return []
        inventory = here.scan(transcripts_only=True)
        places = [place for _, place in inventory.locations() if place.main and not is_excluded(place, patterns)]
        excluded = inventory.exclusions.among(places)
        counts = Counter(place.main for place in places if place not in excluded)
        if not counts:
            return []
        projects = sorted(counts)
        self.output.tell("These projects have sessions:")
        for number, project in enumerate(projects, start=1):
            name = plain(below_home(Path(project)).removesuffix("/."))
            covers = (
                "; leaving it out covers all below it"
                if any(Path(project) in Path(each).parents for each in projects)
                else ""
            )
            self.output.tell(f"{name} ({count_text(counts[project], 'session')}{covers})", f"{number:3}  ", "     ")
        numbers = click.prompt(
            "Numbers of those to leave out, or Enter for none",
            default="",
            show_default=False,
            value_proc=lambda typed: _numbers_in(typed, len(projects)),
            err=True,
        )
        if numbers and may_have_pushed:
            self.output.tell(PUSHED_BEFORE)
        return [parse_pattern(pattern_for(Path(projects[number - 1]))) for number in numbers]


def _numbers_in(typed: str, highest: int) -> list[int]:
    numbers: list[int] = []
    for word in typed.replace(",", " ").split():
        found = re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", word)
        if not (found and 1 <= int(found[1]) <= int(found[2] or found[1]) <= highest):
            raise click.BadParameter(f"Type numbers from 1 to {highest}, such as 1 3 or 2-4.")
        numbers += range(int(found[1]), int(found[2] or found[1]) + 1)
    return numbers
