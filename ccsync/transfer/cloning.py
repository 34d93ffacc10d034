"""`--clone`: makes the checkouts that a machine lacks, before anything is planned for them."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from ccsync.errors import ITEM_ERRORS, Busy, to_user_error
from ccsync.git.clone import clone, has_ordinary_transport
from ccsync.kinds.base import Delivery
from ccsync.model.endpoint import Location
from ccsync.model.items import Item, item_id
from ccsync.model.request import Match
from ccsync.model.results import Outcome

log = logging.getLogger(__name__)

REPOSITORY = "repository"
_BY_HAND = "If you trust it, clone it by hand, then run the command again."


def clone_missing(items: Sequence[Item], delivery: Delivery) -> list[Outcome]:
    """Clones the repositories of these items that the machine lacks. A dry run only tells which."""
    machine, request = delivery.machine, delivery.request
    missing = _missing(items, delivery)
    outcomes, accepted = {}, {}
    for path, (url, match) in missing.items():
        try:
            _check(url, match, delivery)
            accepted[path] = url
        except Busy as error:
            outcomes[path] = _outcome(url, path, error)
    if not request.dry_run:
        for path, url in accepted.items():
            log.info("Cloning %s into %s", url, path)
    for path, url in accepted.items():
        try:
            if not request.dry_run:
                may_prompt = request.ui.can_ask and not machine.url
                clone(machine.files, machine.label, url, path, request.timeout, may_prompt=may_prompt)
            outcomes[path] = _outcome(url, path)
        except ITEM_ERRORS as error:
            outcomes[path] = _outcome(url, path, error)
    machine.refresh_checkouts()
    return list(outcomes.values())


def _missing(items: Sequence[Item], delivery: Delivery) -> dict[str, tuple[str, Match]]:
    """Returns the origin of each main checkout that is not there, by its path on the machine. Outer ones come first."""
    places = {item.place.main: item.place for item in items if item.place.origin}
    mains = [replace(place, project=place.main, root=place.main) for place in places.values()]
    wanted = {}
    for place, match in zip(mains, delivery.match([Location("", place) for place in mains]), strict=True):
        if isinstance(match, Match) and match.root:
            wanted[match.root] = (place.origin, match)
    paths = sorted(wanted)
    listings = delivery.machine.files.list_folders(paths)
    return {path: wanted[path] for path, entries in zip(paths, listings, strict=True) if entries == {}}


def _check(url: str, match: Match, delivery: Delivery) -> None:
    base = delivery.machine.base
    if not has_ordinary_transport(url):
        raise Busy(f"{url} is not an ordinary address: HTTP, SSH, git or a folder", _BY_HAND)
    # The path comes from elsewhere too, and programs run what they find in such folders.
    below_home = base.naming.parts_below(match.root, base.home) or ()
    is_hidden = any(name.startswith(".") or name in ("Library", "AppData") for name in below_home)
    if not match.ordered and (is_hidden or base.naming.parts_below(match.root, base.config_dir) is not None):
        raise Busy(f"{match.root} is where programs keep their settings", _BY_HAND)


def _outcome(url: str, path: str, error: Exception | None = None) -> Outcome:
    done = Outcome(REPOSITORY, item_id(REPOSITORY, path), url, "cloned", path)
    if error is None:
        return done
    cause = to_user_error(error)
    return replace(
        done, action="skipped" if isinstance(error, Busy) else "failed", reason=cause.message, hint=cause.hint
    )
