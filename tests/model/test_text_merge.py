"""The three-way merge of lines. Each letter stands for one."""

import random

import pytest

from ccsync.model.text_merge import decoded, merged_text


def merge(base, ours, theirs, is_prose=True):
    base, ours, theirs = (decoded("".join(f"- {each}\n" for each in text).encode()) for text in (base, ours, theirs))
    data = merged_text(base.hashes, ours, theirs, is_prose=is_prose)
    return None if data is None else data.decode().replace("- ", "").replace("\n", "")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "results"),
    [
        ("abc", "Abc", "abC", ["AbC"]),
        ("abc", "Abc", "aBc", ["ABc"]),
        ("abc", "abC", "abcd", ["abCd"]),
        ("abc", "abC", "abCd", ["abCd"]),
        ("abcd", "ad", "ab", ["a"]),
        ("abc", "abcx", "abcy", ["abcxy", "abcyx"]),
        ("abc", "abcxz", "abcyz", ["abcxzy", "abcyzx"]),
        ("aab", "aaba", "xaab", ["xaaba"]),
        ("", "ab", "ab", ["ab"]),
        ("abc", "aBc", "aXc", [None]),
        ("abc", "aBc", "ac", [None]),
        ("abc", "X", "abYc", [None]),
    ],
)
def test_both_changes_are_taken_unless_they_collide(base, ours, theirs, results):
    assert merge(base, ours, theirs) == merge(base, theirs, ours)
    assert merge(base, ours, theirs) in results


def test_in_a_program_two_additions_at_one_place_collide():
    assert merge("ab", "axb", "ayb", is_prose=False) is None and merge("ab", "xab", "aby", is_prose=False) == "xaby"


def merge_texts(base, ours, theirs):
    return merged_text(decoded(base).hashes, decoded(ours), decoded(theirs), is_prose=True)


def test_two_blocks_that_begin_alike_stay_whole():
    blocks = [b"```sh\nmake a\n```\n", b"```sh\nmake b\n```\n"]
    merged = merge_texts(b"y\n", *(b"y\n" + block for block in blocks))
    assert merged in (b"y\n" + blocks[0] + blocks[1], b"y\n" + blocks[1] + blocks[0])


def test_one_key_of_the_front_matter_collides():
    base = b"---\nname: x\n%b---\n"
    assert merge_texts(base % b"", base % b"model: a\n", base % b"model: b\n") is None
    assert b"color: b" in merge_texts(base % b"", base % b"model: a\n", base % b"color: b\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_keeps_its_own_encoding(encoding, newline):
    base, plain = decoded("één\n".encode()), decoded("één\ndrie".encode())
    saved = decoded(f"nul{newline}één{newline}".encode(encoding))
    assert merged_text(base.hashes, plain, saved, is_prose=True) == "nul\néén\ndrie".encode()
    assert merged_text(base.hashes, saved, plain, is_prose=True) == "nul\néén\ndrie\n".replace("\n", newline).encode(
        encoding
    )


def test_what_is_no_text_is_not_merged():
    assert decoded("één".encode("cp1252")) is None and decoded(b"\0\1") is None


def test_no_added_line_is_lost_and_no_deleted_one_returns():
    chance, merges = random.Random(1), 0
    for _ in range(2000):
        base, new, sides = "abcdefgh", iter("ABCDEFGH"), []
        for _ in range(2):
            lines = list(base)
            for _ in range(chance.randrange(4)):
                start = chance.randrange(len(lines) + 1)
                lines[start : start + chance.randrange(3)] = [next(new)] * chance.randrange(2)
            sides.append("".join(lines))
        if (result := merge(base, *sides)) is not None:
            one, other = map(set, sides)
            assert sorted(result) == sorted((one & other) | ((one | other) - set(base)))
            merges += 1
    assert merges > 1200
