"""Tells cheaply which sessions of a source have changed since they were indexed."""

import hashlib
from collections import defaultdict

import msgspec

from ccsync.machine.machine import Machine
from ccsync.model.endpoint import Source


def stamps_of(source: Source) -> dict[str, bytes]:
    """Returns for each session a value that changes with its files. None of them is read."""
    facts = _of_machine(source) if isinstance(source, Machine) else _of_versions(source)
    return {key: hashlib.sha256(msgspec.msgpack.encode(sorted(found))).digest()[:16] for key, found in facts.items()}


def _of_versions(source: Source) -> dict[str, list[tuple[bytes, int, float]]]:
    facts = defaultdict(list)
    for session in source.shared_sessions():
        facts[session.id].append((session.version.encode() or session.handle, 0, 0.0))
    return facts


def _of_machine(machine: Machine) -> dict[str, list[tuple[bytes, int, float]]]:
    listing, withheld = machine.listing, machine.withheld()
    found = {key: list(by_folder.values()) for key, by_folder in listing.transcripts.items() if key not in withheld}
    roots = {listing.path("projects", folder, name): name for name in found for folder in listing.trees.get(name, ())}
    for root, tree in listing.walk(roots).items():
        found[roots[root]] += tree.files.values()
    return {
        key: [(path.encode("utf-8", "replace"), stat.size, stat.mtime) for path, stat in files]
        for key, files in found.items()
    }
