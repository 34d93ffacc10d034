"""The far side's part of `LinkedFiles`."""

from ccsync.far import methods
from ccsync.far.contents import parts_of
from ccsync.far.link import Link
from ccsync.far.methods import Piece
from ccsync.far.wire import Failure
from ccsync.files.interface import Failures, Listing, Stat, Write
from ccsync.files.local import LocalFiles
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes


def serve_files(link: Link, files: LocalFiles) -> None:
    link.handle(methods.LIST_FOLDERS, lambda paths: list(map(_listing, files.list_folders(paths))))
    link.handle(methods.STAT, lambda asked: files.stat(asked[0], follow=asked[1]))
    link.handle(methods.RESOLVE, files.resolve)
    link.handle(methods.READ_LINK, files.read_link)
    link.handle_stream(methods.READ, lambda ranges: parts_of(files.fetch(ranges, Spool())))
    link.handle(methods.WRITE, lambda pieces: _told(files.write(list(map(_write_of, pieces)))))
    link.handle(methods.APPEND, lambda appends: _told(files.append(appends)))
    link.handle(methods.RESIZE, lambda asked: files.resize(*asked))
    link.handle(methods.RESIZE_SOON, lambda asked: files.resize_soon(*asked))
    link.handle(methods.RENAME, lambda moves: _told(files.rename(moves)))
    link.handle(methods.LINK, lambda pairs: _told(files.link(pairs)))
    link.handle(methods.SET_PERMISSIONS, lambda pairs: _told(files.set_permissions(pairs)))
    link.handle(methods.REMOVE, lambda paths: _told(files.remove(paths)))
    link.handle(methods.MAKE_FOLDERS, lambda paths: _folders(files.make_folders(paths)))
    link.handle(methods.REMOVE_EMPTY_FOLDERS, files.remove_empty_folders)
    link.handle(methods.FLUSH, files.flush)
    link.handle(methods.RUN, lambda run: files.run(run.command, run.environment, run.feed, run.seconds, run.folder))
    link.handle(methods.TEMPORARY_FOLDER, lambda _: files.temporary_folder())


def _listing(found: Listing) -> tuple[dict[str, Stat], Failure | None]:
    return ({}, Failure.of(found)) if isinstance(found, OSError) else (found, None)


def _write_of(piece: Piece) -> Write:
    return Write(piece.path, from_bytes(piece.data), piece.mtime, piece.append, piece.executable)


def _told(failures: Failures) -> list[Failure | None]:
    return [Failure.of(failure) if failure else None for failure in failures]


def _folders(made: dict[str, bool | OSError]) -> list[tuple[str, bool | Failure]]:
    return [(path, Failure.of(each) if isinstance(each, OSError) else each) for path, each in made.items()]
