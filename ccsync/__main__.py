"""The entry point of the `ccsync` command, and of `python -m ccsync`."""

import sys


def main() -> None:
    # Claude Code waits for its hook, and another ccsync for `serve`, so those do without the command line's imports.
    if sys.argv[1:2] == ["run-hook"]:
        from ccsync.service.hook import run_hook

        run_hook()
    elif sys.argv[1:3] == ["run-plugin", "handoff"]:
        from ccsync.handing.in_window import run_in_window

        run_in_window(*sys.argv[3:])
    elif sys.argv[1:2] == ["run-plugin"]:
        from ccsync.service.hook import run_for_plugin

        run_for_plugin(*sys.argv[2:])
    elif sys.argv[1:2] == ["serve"]:
        from ccsync.far.command import serve

        serve(*sys.argv[2:])
    else:
        from ccsync.cli.main import run_command_line

        run_command_line()


if __name__ == "__main__":
    main()
