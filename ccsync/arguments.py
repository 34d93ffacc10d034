"""Reads the values that the command line and the API take as text."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from typing import Any

from ccsync.errors import UsageError
from ccsync.model.request import Maps
from ccsync.model.times import DAY

StrPath = str | os.PathLike[str]
Moment = str | date | timedelta  # a datetime is a date
MapArgument = Mapping[Any, StrPath] | str | Iterable[str | tuple[StrPath, StrPath]] | None

_SECONDS = {"minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY, "month": 30 * DAY, "year": 365 * DAY}


def parse_moment(value: Moment | None) -> float:
    """Returns an age such as `7d`, or a date, in seconds since the epoch. 0 stands for none."""
    if value is None:
        return 0
    if isinstance(value, timedelta):
        return max(time.time() - value.total_seconds(), 1)
    value = str(value)  # a date's text is in ISO form
    if (seconds := _seconds_in(value.strip().lower().removesuffix(" ago"), _SECONDS)) is not None:
        return max(time.time() - seconds, 1)
    try:
        return max(datetime.fromisoformat(_with_date(value.strip())).timestamp(), 1)
    except (ValueError, OSError):
        hint = "Give an age such as 12h, 7d, 2w or 6mo, or a time such as 2026-03-01, 2026-03-01T14:00 or 14:00."
        raise UsageError(f'"{value}" is neither an age nor a date', hint) from None


def parse_duration(text: str) -> float:
    """Returns a length of time such as `30min` or `2h`, in seconds."""
    seconds = _seconds_in(
        text.strip().lower(), {"second": 1} | {name: _SECONDS[name] for name in ("minute", "hour", "day", "week")}
    )
    if not seconds:
        raise UsageError(f'"{text}" is not a length of time', "Write it as 30min, 2h, 3d or 1w.")
    return seconds


def _seconds_in(text: str, units: Mapping[str, int]) -> int | None:
    found = re.fullmatch(r"(\d{1,6}) *([a-z]+?)s?", text)
    matching = (
        [int(found[1]) * seconds for name, seconds in units.items() if name.startswith(found[2])] if found else []
    )
    return matching[0] if len(matching) == 1 else None


def _with_date(text: str) -> str:
    """A time of day alone is the last one that has passed."""
    if not re.fullmatch(r"\d?\d:\d\d(:\d\d)?", text):
        return text
    clock, now = text.zfill(5 if text.count(":") == 1 else 8), datetime.now()
    return f"{now.date() - timedelta(days=clock > f'{now:%H:%M:%S}')}T{clock}"


def parse_until(value: Moment) -> float:
    """Returns the last moment of what is named: of the day for a date, and of the minute for 14:00."""
    start, text = parse_moment(value), _with_date(str(value).strip())
    if re.fullmatch(r"\d{4}-?\d\d-?\d\d", text):
        return datetime.fromisoformat(text).replace(hour=23, minute=59, second=59, microsecond=999_999).timestamp()
    clock = re.fullmatch(r"\d{4}-\d\d-\d\d.\d\d(:\d\d)?(:\d\d)?(Z|[+-].*)?", text)
    if not clock or isinstance(value, datetime):
        return start
    return start + (3600, 60, 1)[bool(clock[1]) + bool(clock[2])] - 1e-6


def parse_maps(values: MapArgument) -> Maps:
    """Returns the pairs of old and new path, given as a dict, as pairs or as `OLD=NEW`."""
    if isinstance(values, Mapping):
        values = list(values.items())
    elif isinstance(values, str):
        values = [values]
    pairs = []
    for value in values or ():
        old, new = value.partition("=")[::2] if isinstance(value, str) else value
        pairs.append((os.fspath(old), os.fspath(new)))
    if not all(old and new for old, new in pairs):
        raise UsageError("--map needs two paths", "Write it as OLD=NEW, such as ~/code=~/work.")
    return pairs


def as_list(values: StrPath | Iterable[StrPath] | None) -> list[str]:
    """Returns the values of an option that may be given several times, where one alone needs no list."""
    if isinstance(values, str | os.PathLike):
        return [os.fspath(values)]
    return [os.fspath(value) for value in values or ()]
