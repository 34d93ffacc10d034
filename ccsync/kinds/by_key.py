"""Merges values that each have a lineage of their own, such as settings and MCP servers.

A key is known by a hash of its name where it was first set. On another machine, paths in it may have been mapped, so
its lineage also has the `form` that it has there.
"""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from ccsync.claude.setting_keys import Key
from ccsync.files.private import name_for
from ccsync.model.lineage import DELETED, Descent, Lineage, covers, descent, joined, stamped

Values = Mapping[Key, Any]
Lineages = dict[str, Lineage]


class Keyed(NamedTuple):
    """One side's values."""

    values: Values
    lineages: Mapping[str, Lineage]


class KeyChange(NamedTuple):
    """What taking one of the source's keys means for the destination."""

    id: str
    key: Key  # as the destination spells it
    value: Any
    is_removal: bool
    incoming: Lineage
    lineage: Lineage  # once it is taken
    collides: bool


def with_keys_stamped(last: Keyed, author: str, mtime: float, staying: Collection[Key] = ()) -> Lineages:
    """Returns the lineages of a machine's values, given those that it last exchanged. `staying` keys get none."""
    values = {_name_hash(key): _value_hash(value) for key, value in last.values.items()}
    passed_over = set(map(_name_hash, staying))
    lineages = dict(last.lineages)
    for name in values.keys() - passed_over - set(map(_name_in, lineages.values())):
        free_id = name
        while free_id in lineages:
            free_id += "+"
        lineages[free_id] = Lineage(form=f"{name}:")
    for key_id, lineage in lineages.items():
        name = _name_in(lineage)
        form = f"{name}:{values.get(name, '')}"
        if form != lineage.form and name not in passed_over:
            lineages[key_id] = replace(stamped(lineage, values.get(name, DELETED), author, mtime), form=form)
    return dict(sorted(lineages.items()))


def key_changes(
    source: Keyed, dest: Keyed, mapped: Callable[[Key, Any], tuple[Key, Any]], rivals: Sequence[Mapping[str, Lineage]]
) -> tuple[list[KeyChange], Lineages]:
    """Returns the changes of value, and the lineages that the destination has even if it takes none of those.

    A key waits for the one of `rivals` that has a later version of it.
    """
    theirs = {form_of(key, value): (key, value) for key, value in source.values.items()}
    ours = {_name_hash(key): key for key in dest.values}
    changes, lineages = [], dict(dest.lineages)
    for key_id, incoming in source.lineages.items():
        own = dest.lineages.get(key_id)
        if any(key_id in rival and descent(rival[key_id], incoming) is Descent.NEWER for rival in rivals):
            continue
        relation = descent(incoming, own)
        is_beaten = relation is Descent.BOTH_CHANGED and incoming.is_deleted  # an edit beats a deletion
        if own and (relation in (Descent.SAME, Descent.OLDER) or is_beaten):
            lineages[key_id] = own if covers(own, incoming) else joined(own, incoming)
        elif incoming.is_deleted:
            name = _name_in(own or incoming)
            lineage = replace(joined(incoming, own), form=f"{name}:")
            if own and name in ours:
                changes.append(KeyChange(key_id, ours[name], dest.values[ours[name]], True, incoming, lineage, False))
            elif name not in ours:
                lineages[key_id] = lineage
        elif incoming.form in theirs:
            key, value = mapped(*theirs[incoming.form])
            key = ours.get(_name_in(own), key) if own else key
            is_there = key in dest.values and (bool(key.element) or _value_hash(dest.values[key]) == _value_hash(value))
            lineage = replace(joined(incoming, own), form=form_of(key, dest.values[key] if is_there else value))
            if is_there:
                lineages[key_id] = lineage
            else:
                collides = key in dest.values and (own is None or relation is not Descent.NEWER)
                changes.append(KeyChange(key_id, key, value, False, incoming, lineage, collides))
    position = {_name_hash(key): index for index, key in enumerate(source.values)}
    return sorted(changes, key=lambda change: position.get(_name_in(change.incoming), -1)), lineages


def settled(lineages: Mapping[str, Lineage], others: Mapping[str, Lineage], author: str, mtime: float) -> Lineages:
    """Returns the lineages once the user has chosen between their values and the others that collided with them."""
    result = dict(lineages)
    for key_id in others.keys() & lineages.keys():
        own = lineages[key_id]
        result[key_id] = stamped(joined(own, others[key_id]), own.mark, author, mtime)
    return result


def form_of(key: Key, value: Any) -> str:
    return f"{_name_hash(key)}:{_value_hash(value)}"


def _name_in(lineage: Lineage) -> str:
    return lineage.form.partition(":")[0]


def _name_hash(key: Key) -> str:
    return name_for(*key.path, key.element)[:12]


def _value_hash(value: Any) -> str:
    return name_for(json.dumps(value, sort_keys=True))[:12]
