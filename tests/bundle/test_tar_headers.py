import io
import tarfile

from hypothesis import given
from hypothesis import strategies as st

from ccsync.bundle.tar_headers import BLOCK, file_header, parse_header


@given(
    st.text("aé.", min_size=1, max_size=600).map(lambda name: f"x{name}x"),
    st.sampled_from([0, 1, 8**11 - 1, 8**11]),
    st.sampled_from([-5, 0, 1.7e9, 8.0**11]),
)
def test_tarfile_reads_what_is_written_and_the_other_way_round(name, size, mtime):
    header = file_header(name, size, mtime)
    with tarfile.open(fileobj=io.BytesIO(header), mode="r|", encoding="utf-8") as archive:
        info = archive.firstmember

    assert (info.name, info.size, info.mtime, info.mode, info.isreg()) == (name, size, int(mtime), 0o600, True)
    for last in (header[-BLOCK:], info.tobuf(tarfile.GNU_FORMAT, "utf-8")[-BLOCK:]):
        assert parse_header(last) == (name.encode()[:100].decode("utf-8", "replace"), size, tarfile.REGTYPE)
