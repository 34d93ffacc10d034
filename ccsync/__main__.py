"""The entry point of the `ccsync` command, and of `python -m ccsync`."""

import sys


def main() -> None:
    # Claude Code waits for its hook, so that does without the command line's imports.
    if sys.argv[1:2] == ["run-hook"]:
        from ccsync.hooks.hook import run_hook

        run_hook(sys.argv[2] if sys.argv[2:] else None)
    else:
        from ccsync.cli.main import run_command_line

        run_command_line()


if __name__ == "__main__":
    main()
