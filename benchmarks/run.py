"""Runs ccsync beside restic and rsync on generated sessions, and prints medians as a Markdown table.

Needs git, restic, rsync, ripgrep, tmux, OpenSSH's client and server, and SeaweedFS's weed on PATH. Everything happens
in scratch homes and on loopback, with the source files in the page cache. Exits with 1 if a tool fails, but not for a
missed goal.
"""

import argparse
import os
import platform
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.groups import GROUPS, Bench
from benchmarks.measure import BenchmarkError
from benchmarks.report import table


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.run", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=GROUPS, default=list(GROUPS), metavar="NAME", help="the groups to run")
    add("--runs", type=positive, default=3, help="rounds of each tool")
    add("--sessions", type=positive, default=1000, help="sessions in the corpus")
    add("--session-kb", type=positive, default=1000, help="their mean size")
    add("--scale-session-kb", type=positive, default=100, help="their mean size in the scale group")
    add("--transcript-mb", type=positive, default=2000, help="the size of the memory group's transcript")
    add("--long-session-mb", type=positive, default=300, help="the long group's session whose turns are timed")
    add("--shared-session-mb", type=positive, default=500, help="its session that goes on on a second machine")
    add("--repository-files", type=positive, default=50_000, help="the files in the code group's repository")
    add("--turns", type=positive, default=10_000, help="of the service-growth group")
    add("--scratch", type=Path, metavar="DIR", help="work here, and keep the generated sessions for the next run")
    add("--against", type=Path, metavar="CCSYNC", help="also time this `ccsync`, such as an earlier release's")
    add("--peers-only", action="store_true", help="leave ccsync out")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    options = vars(parse_arguments())
    names, scratch = options.pop("only"), options.pop("scratch")
    rows, failed = [], []
    with ExitStack() as cleanup:
        scratch = Path(scratch or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ccsync-bench-"))).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        for name in names:
            print(name, file=sys.stderr)
            with tempfile.TemporaryDirectory(prefix="work-", dir=scratch) as work:
                try:
                    bench = Bench(scratch, Path(work), **options)
                    rows += GROUPS[name](bench)
                    rows += [row._replace(work=f"{name}, {row.work}") for row in bench.against_rows]
                except BenchmarkError as error:  # The other groups' figures are still worth having.
                    print(f"{name} failed: {error}", file=sys.stderr)
                    failed.append(name)

    print(
        f"{options['sessions']:,} sessions of {options['session_kb']:,} kB on average; runs: {options['runs']}; "
        f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}, Python {platform.python_version()}.\n"
    )
    print(table(rows))
    if failed:
        print(f"\nFailed: {', '.join(failed)}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
