"""What must hold for any bytes given to the transcript and bundle readers.

To fuzz one, with atheris installed: python -m tests.readers transcript|manifest|bundle [libFuzzer's options]
"""

import contextlib
import sys
from importlib import import_module

import msgspec


def transcript(data):
    from ccsync.claude.history import missing_lines
    from ccsync.claude.relocation import Relocation
    from ccsync.claude.rewrite import TranscriptRewrite
    from ccsync.claude.scanner import scan
    from ccsync.model.place import Place

    old, new = Place("posix", "/h", "/h/.c", "m", "/p", "-p", "/p"), Place("windows", "C:", "C:\\c", "m", "D:\\q", "q")
    outline, relocation = scan([data], "-p").outline, Relocation(old, "a", new, "b" if len(data) % 2 else "a")
    msgspec.msgpack.encode(outline)
    copy = TranscriptRewrite(outline, relocation)
    again = scan(copy([data]), "q").outline
    assert (again.ids, again.ends, again.tail) == (
        outline.ids,
        copy.outline_of_copy().ends,
        copy.outline_of_copy().tail,
    )
    list(missing_lines([data], [], "b", relocation))


def manifest(data):
    from ccsync.bundle.format import BadBundle
    from ccsync.bundle.manifest import decode, members_of
    from ccsync.kinds import kinds_by_name

    with contextlib.suppress(BadBundle):
        found = decode(data, kinds_by_name())
        assert not any(".." in member.name.split("/") for member in members_of(found))
        assert all(isinstance(entry.item.place.identity + entry.item.title, str) for entry in found.items)


def bundle(data):
    from ccsync.bundle.archive import BundleReader, compressed
    from ccsync.bundle.format import BadBundle
    from ccsync.kinds import kinds_by_name

    with contextlib.suppress(BadBundle):
        for member, chunks in BundleReader(compressed([data]), kinds_by_name()).members():
            assert sum(map(len, chunks)) == member.file.size - member.start


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["ccsync"]):
        for module in ("bundle.archive", "claude.rewrite", "claude.history", "claude.scanner"):
            import_module(f"ccsync.{module}")
    atheris.Setup(sys.argv[:1] + sys.argv[2:], globals()[sys.argv[1]])
    atheris.Fuzz()
