"""Merges an incoming settings file into a machine's, by key. Paths are mapped, and each machine keeps its own keys."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ccsync import legacy
from ccsync.claude.path_mapping import PathMapping
from ccsync.claude.setting_keys import (
    Key,
    are_in_each_others_way,
    is_machine_setting,
    key_for,
    values_in,
    with_values,
)
from ccsync.claude.settings import (
    Settings,
    digest_of,
    encode_settings,
    parse_settings,
    split_own_hooks,
    what_runs,
    with_own_hooks,
)
from ccsync.kinds.by_key import KeyChange, Keyed, form_of, key_changes, with_keys_stamped
from ccsync.kinds.file_sets.merging import Version
from ccsync.machine.consent import Consent, Run
from ccsync.model.lineage import DELETED, Lineage, covers, is_latest_in_common, joined, mark

_ALL_HOOKS = Key(("disableAllHooks",))


class SettingsRules(NamedTuple):
    """What a merge goes by, besides the two versions."""

    mapping: PathMapping
    machine_settings: Sequence[str]
    consent: Consent
    as_runs: Callable[[Sequence[str], str], Sequence[Run]]  # given the lines that say what runs, and the value's form
    rivals: Sequence[Lineage]  # of the other versions that the source has
    replacing: str  # while a machine is set up: how to ask whether a value of its own may go. Otherwise empty


class SettingsMerge(Struct, frozen=True):
    lineage: Lineage
    data: bytes | None  # what the file is to hold. None if it stays as it is, and empty if it goes
    runs: tuple[Run, ...]
    waiting: tuple[str, ...]  # the names of the keys that wait for consent
    colliding: tuple[str, ...]
    replaces_own: bool  # with consent, values go that no other machine has had
    other: Version | None  # the file with the source's values for those


def merged_settings(theirs: Version, ours: Version | None, rules: SettingsRules) -> SettingsMerge:
    """Raises ValueError if `theirs` is no settings."""
    original = parse_settings(theirs.data)
    incoming = split_own_hooks(original)[0]
    before, own_hooks = split_own_hooks(parse_settings(ours.data if ours else b""))
    own, values = ours.lineage if ours else Lineage(), values_in(before)

    def mapped(key: Key, value: Any) -> tuple[Key, Any]:
        value = rules.mapping.apply({key.path[-1]: value})[key.path[-1]]
        return key_for(key.path, value) if key.element else key, value

    source = Keyed(values_in(incoming), theirs.lineage.keys)
    if not source.lineages:  # an earlier release has stored it
        source = Keyed(source.values, with_keys_stamped(source, theirs.lineage.mark, 0))
    changes, keys = key_changes(source, Keyed(values, own.keys), mapped, [each.keys for each in rules.rivals])
    if ours:
        absent = values.keys() - {mapped(*each)[0] for each in source.values.items()}
        changes = _as_whole_files_tell(changes, theirs.lineage, own, {key: values[key] for key in absent})
    changes = [each for each in changes if not is_machine_setting(each.key, rules.machine_settings)]

    staying = values.keys() - {each.key for each in changes if each.is_removal}
    questions = {
        each.id: Run(f"{each.key.name} {rules.replacing}", each.incoming.form)
        for each in changes
        if each.collides and rules.replacing and _have_never_met(each, own)
    }
    replacing = {key_id for key_id, run in questions.items() if rules.consent.allows([run])}
    colliding = [each for each in changes if (each.collides and each.id not in replacing) or _is_blocked(each, staying)]
    changes = [each for each in changes if each not in colliding]
    runs = _runs_by_key(changes, before, values, rules)
    waiting = [each for each in changes if not rules.consent.allows(runs[each.key])]
    # An edited hook is one that goes and one that comes, and the first must not go alone.
    lists = {each.key.path for each in waiting if each.key.path[0] == "hooks"}
    taken = [each for each in changes if each not in waiting and not (each.is_removal and each.key.path in lists)]

    after = _applied(before, taken)
    data = encode_settings(with_own_hooks(after, own_hooks)) if taken else None
    if taken and theirs.lineage.is_deleted and not (after or own_hooks):
        data = b""
    elif taken and not own_hooks and values_in(after) == values_in(original):
        after, data = original, theirs.data  # as it was typed
    own_mark = own.mark if data is None else mark(digest_of(after)) if data else DELETED
    is_complete = len(taken) == len(changes) and not colliding
    lineage = joined(own, theirs.lineage if is_complete else None, own_mark)
    keys |= {each.id: each.lineage for each in taken if each.id}
    other = None
    if colliding:
        with_theirs = with_own_hooks(_applied(after, colliding), own_hooks)
        other = Version(encode_settings(with_theirs), Lineage(keys={each.id: each.incoming for each in colliding}))
    all_runs = (*questions.values(), *(run for each in runs.values() for run in each))
    lineage = replace(lineage, keys=dict(sorted(keys.items())))
    return SettingsMerge(
        lineage, data, all_runs, _names(waiting), _names(colliding), any(each.id in replacing for each in taken), other
    )


def _as_whole_files_tell(
    changes: list[KeyChange], source: Lineage, dest: Lineage, absent: dict[Key, Any]
) -> list[KeyChange]:
    """A file that was last changed under an earlier release has a lineage only as a whole, and that decides."""
    source_is_old, dest_is_old = legacy.has_been_through(dest, source), legacy.has_been_through(source, dest)
    if source_is_old and (not dest_is_old or covers(dest, source)):
        return []
    if source_is_old or not dest_is_old:
        return changes
    unknown = absent.keys() - {each.key for each in changes}
    removals = [KeyChange("", key, absent[key], True, source, source, False) for key in sorted(unknown)]
    return [*removals, *(each._replace(collides=False) for each in changes)]


def _have_never_met(change: KeyChange, own: Lineage) -> bool:
    return is_latest_in_common(Lineage(), change.incoming, own.keys.get(change.id, Lineage()))


def _is_blocked(change: KeyChange, staying: set[Key]) -> bool:
    return (
        not change.is_removal
        and change.key not in staying
        and any(are_in_each_others_way(change.key, key) for key in staying)
    )


def _runs_by_key(
    changes: Sequence[KeyChange], before: Settings, values: dict[Key, Any], rules: SettingsRules
) -> dict[Key, Sequence[Run]]:
    """Returns what each change starts or allows."""
    in_all, runs = what_runs(_applied(before, changes), before), {}
    for change in changes:
        alone = with_values({}, {change.key: values[change.key]} if change.key in values else {})
        lines = [line for line in what_runs(_applied(alone, [change]), alone) if line in in_all]
        if change.key == _ALL_HOOKS:
            lines = what_runs(_applied(before, [change]), before)
        runs[change.key] = rules.as_runs(lines, form_of(change.key, change.value)) if lines else ()
    return runs


def _applied(settings: Settings, changes: Sequence[KeyChange]) -> Settings:
    changed = {each.key: each.value for each in changes if not each.is_removal}
    return with_values(settings, changed, [each.key for each in changes if each.is_removal])


def _names(changes: Sequence[KeyChange]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.key.name for each in changes))
