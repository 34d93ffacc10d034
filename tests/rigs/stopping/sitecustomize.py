"""Halts a catch-up in the service. Python loads this when its folder is in PYTHONPATH.

`~/halt-at` holds the number of a step, or the order `load` or `log`. A step is a change to a file, or an order.
The catch-up renames that file to `~/halted` and waits until it has gone, so that the test can act at that very moment.
"""

import json
import os
import sys
import time

_HALT_AT, _HALTED = os.path.expanduser("~/halt-at"), os.path.expanduser("~/halted")
_real_dumps, _steps = json.dumps, {}


def _step(name=""):
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "catch_up":
        frame = frame.f_back
    if frame and os.path.exists(_HALT_AT):
        _steps[frame] = _steps.get(frame, -1) + 1
        with open(_HALT_AT) as file:
            wanted = file.read()
        if wanted in (str(_steps[frame]), name):
            os.rename(_HALT_AT, _HALTED)
            while os.path.exists(_HALTED):
                time.sleep(0.02)


def _on_event(event, arguments):
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if (is_write or event in ("os.rename", "os.remove", "os.link")) and "/.claude/" in str(arguments[0]):
        _step()


def _ordering(value, **options):
    if sys._getframe(1).f_code.co_name == "send":
        _step(next(iter(value), ""))
    return _real_dumps(value, **options)


if "service" in sys.orig_argv:
    sys.addaudithook(_on_event)
    json.dumps = _ordering
