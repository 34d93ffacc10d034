import pytest

from ccsync.claude.folders import folder_name


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/a b.c_d", "-home-a-b-c-d"),
        ("/w/r🚀x", "-w-r--x"),
        ("C:\\Users\\Ana\\app", "C--Users-Ana-app"),
        ("\\\\server\\share\\p", "--server-share-p"),
        ("/" + "a" * 199, "-" + "a" * 199),
    ],
)
def test_folder_names(path, name):
    assert folder_name(path) == name
