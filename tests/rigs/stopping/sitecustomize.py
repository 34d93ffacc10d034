"""Halts a catch-up in a process that the client has started. Python loads this when its folder is in PYTHONPATH.

`~/halt-at` holds the number of a step, or the order `load` or `log`. A step is a change to a file, or an order.
The process renames that file to `~/halted` and stops itself, so that the test can act at that very moment.
"""

import builtins
import itertools
import json
import os
import signal
import sys

_HALT_AT = os.path.expanduser("~/halt-at")


def _halt_at(wanted):
    steps, real_print = itertools.count(), builtins.print

    def step(name=""):
        if wanted in (str(next(steps)), name) and os.path.exists(_HALT_AT):
            os.rename(_HALT_AT, os.path.expanduser("~/halted"))
            os.kill(os.getpid(), signal.SIGSTOP)

    def on_event(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event in ("os.rename", "os.remove", "os.link")) and "/.claude/" in str(arguments[0]):
            step()

    def ordering(line, **options):
        step(next(iter(json.loads(line)), ""))
        real_print(line, **options)

    sys.addaudithook(on_event)
    builtins.print = ordering


if "ccsync.service.catch_up" in sys.orig_argv and os.path.exists(_HALT_AT):
    with open(_HALT_AT) as _file:
        _halt_at(_file.read())
