"""Where a store's bytes are."""

from collections.abc import Iterable

from msgspec import Struct

from ccsync.model.items import Item, Session, count_sessions
from ccsync.model.results import Outcome, outcomes_of_problems
from ccsync.store.deletion import due_versions, spare_versions
from ccsync.store.store import Store
from ccsync.store.versions import object_names


class Share(Struct):
    """What one project, kind or session takes."""

    name: str
    id: str = ""  # of a session
    versions: int = 0
    bytes: int = 0
    prunable: int = 0


class Stats(Struct, frozen=True):
    """The result of `store stats`. Its fields are the JSON output. Sizes are as stored, after compression."""

    store: str
    sessions: int
    versions: int
    bytes: int
    log_bytes: int
    unlogged_bytes: int
    prunable: int
    prunable_now: int  # of that, what was marked long enough ago
    by_project: list[Share]
    by_kind: list[Share]
    by_session: list[Share]
    problems: list[Outcome]


def stats_of(store: Store, now: float) -> Stats:
    catalog, listed = store.catalog, store.backend.sizes("bundles")
    spare = spare_versions(catalog, listed, last_used_before=0)
    due = due_versions(catalog, spare, now) if store.log.is_complete else []
    spare_ids, heads = {version.id for version in spare}, {head.id: head for head in catalog.heads}
    projects, kinds, sessions = dict[str, Share](), dict[str, Share](), dict[str, Share]()
    for item_id, versions in catalog.by_item.items():
        item = heads.get(item_id) or catalog.item(versions[-1])
        project = _project_of(item)
        shares = [projects.setdefault(project, Share(project)), kinds.setdefault(item.label, Share(item.label))]
        if isinstance(item, Session):
            shares.append(sessions.setdefault(item_id, Share(item.title, item_id)))
        for share in shares:
            share.versions += len(versions)
            share.bytes += sum(version.size for version in versions)
            share.prunable += sum(version.size for version in versions if version.id in spare_ids)
    if refused := catalog.total.refused:
        size = sum(version.size for version in refused)
        projects["?"], kinds["?"] = (Share("(cannot be read)", "", len(refused), size) for _ in range(2))
    everything = catalog.total.all_versions
    return Stats(
        store=store.label,
        sessions=count_sessions(store.scan().sessions()),
        versions=len(everything),
        bytes=sum(version.size for version in everything),
        log_bytes=sum(store.backend.sizes("log").values()),
        unlogged_bytes=sum(listed[name] for name in listed.keys() - object_names(everything)),
        prunable=sum(version.size for version in spare),
        prunable_now=sum(version.size for version in due),
        by_project=_largest_first(projects.values()),
        by_kind=_largest_first(kinds.values()),
        by_session=_largest_first(sessions.values()),
        problems=outcomes_of_problems(store.problems),
    )


def _project_of(item: Item) -> str:
    """Returns a name that is the same on every machine, so that a project has one row."""
    return item.place.identity or "(no project)"


def _largest_first(shares: Iterable[Share]) -> list[Share]:
    return sorted(shares, key=lambda share: (-share.bytes, share.name))
