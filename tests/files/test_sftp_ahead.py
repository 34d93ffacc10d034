"""Small batches over OpenSSH's SFTP, whose requests do not wait for their file to open."""

import os
from pathlib import Path

import pytest

from ccsync.files.interface import Range, Write, read_whole
from ccsync.files.sftp_channel import Channel
from ccsync.files.spool import Spool
from ccsync.files.streams import from_bytes, raising


@pytest.fixture
def round_trips(files, monkeypatch):
    """Counts the times that an answer is waited for whose request was sent after the last such wait."""
    waits, real = [0], Channel._answer

    def answer(channel, number):
        if number > waits[-1]:
            waits.append(channel._number)
        return real(channel, number)

    def round_trips(work):
        before = len(waits)
        return work(), len(waits) - before

    monkeypatch.setattr(Channel, "_answer", answer)
    return round_trips


def test_each_batch_takes_one_round_trip(files, round_trips, tmp_path):
    paths = [str(tmp_path / name) for name in "abc"]
    writes = [Write(path, from_bytes(path.encode() * 9000), mtime=1000) for path in paths]
    appends = [Write(path, from_bytes(b"."), mtime=2000, append=True) for path in paths]

    assert round_trips(lambda: files.write(writes)) == ([None] * 3, 1)
    assert round_trips(lambda: files.write(appends)) == ([None] * 3, 1)
    assert round_trips(lambda: files.flush([*paths, str(tmp_path)])) == (None, 1)
    assert round_trips(lambda: read_whole(files, paths[1])) == (paths[1].encode() * 9000 + b".", 1)
    (listing,), count = round_trips(lambda: files.list_folders([str(tmp_path)]))
    assert count == 1 and {(listing[name].mtime, listing[name].permissions) for name in "abc"} == {(2000, 0o600)}


def test_one_that_fails_touches_neither_its_own_file_nor_another(files, tmp_path):
    (tmp_path / "taken").write_bytes(b"old")
    os.utime(tmp_path / "taken", (5, 5))
    names = ["first", "taken", "no folder/file", "second"]
    writes = [Write(str(tmp_path / name), from_bytes(name.encode()), mtime=1000) for name in names]
    writes.insert(1, Write(str(tmp_path / "unreadable"), raising(OSError("the source has gone"))))

    failures = files.write(writes)

    assert [bool(each) for each in failures] == [False, True, True, True, False]
    assert isinstance(failures[3], FileNotFoundError)
    assert [(tmp_path / name).read_bytes() for name in ("first", "taken", "second")] == [b"first", b"old", b"second"]
    assert (tmp_path / "taken").stat().st_mtime == 5


@pytest.mark.parametrize("size", [0, 1, 512, 261_120, 600_001])
def test_reading_gets_to_the_end(size, files, tmp_path):
    data = os.urandom(size)
    (tmp_path / "file").write_bytes(data)
    ranges = [Range(str(tmp_path / name), start, 700_000) for name, start in [("file", 0), ("gone", 0), ("file", 1)]]

    with Spool() as spool:
        whole, missing, rest = files.fetch(ranges, spool)

        assert (b"".join(whole()), b"".join(rest())) == (data, data[1:])
        with pytest.raises(FileNotFoundError):
            b"".join(missing())


def test_a_large_folder_is_listed_whole_and_writing_goes_on(files, tmp_path):
    folders = [tmp_path / "large", tmp_path / "also large"]
    for folder in folders:
        folder.mkdir()
        for number in range(2500):
            Path(folder, str(number)).touch()

    listings = files.list_folders([*map(str, folders), str(tmp_path / "missing")])

    assert list(map(len, listings)) == [2500, 2500, 0]
    assert files.write([Write(str(tmp_path / "file"), from_bytes(b"new"))]) == [None]
    assert (tmp_path / "file").read_bytes() == b"new"
