"""Turns samples into medians, holds them against the goals, and lays them out as a Markdown table."""

import statistics
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from benchmarks.measure import Sample

Results = dict[tuple[str, str], list[Sample]]  # By tool and step.

HEADINGS = ("Work", "ccsync", "Compared with", "Ratio", "At most", "Goal")


class Row(NamedTuple):
    work: str
    ccsync: str
    compared_with: str
    ratio: str
    at_most: str
    verdict: str


def against_peer(
    group: str, results: Results, peer: str, goals: Mapping[str, float | None], tool: str = "ccsync"
) -> list[Row]:
    """`goals` gives for each step the greatest ratio of ccsync's time to the peer's, or None to report it only."""
    return [
        _ratio_row(f"{group}: {step}", results.get((tool, step)), peer, results[peer, step], "s", goal)
        for step, goal in goals.items()
    ]


def against_limit(group: str, results: Results, unit: str, limits: Mapping[str, float]) -> list[Row]:
    rows = []
    for step, limit in limits.items():
        if samples := results.get(("ccsync", step)):
            rows.append(row_with_limit(f"{group}: {step}", _median(samples, unit), unit, limit))
    return rows


def row_with_limit(work: str, value: float, unit: str, limit: float, compared_with: str = "") -> Row:
    return Row(work, _show(value, unit), compared_with, "", _show(limit, unit), _verdict(value, limit))


def median_seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def growth(group: str, results: Results, small: str, large: str, limit: float) -> list[Row]:
    """How time and peak memory grow from the tool named `small` to the one named `large`."""
    return [
        _ratio_row(f"{group}: {step}, {what}", results[large, step], small, samples, unit, limit)
        for (tool, step), samples in results.items()
        if tool == small
        for what, unit in (("time", "s"), ("memory", "MB"))
    ]


def table(rows: Iterable[Row]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _ratio_row(
    work: str, ours: list[Sample] | None, other: str, theirs: list[Sample], unit: str, goal: float | None
) -> Row:
    baseline = _median(theirs, unit)
    compared_with = f"{other}: {_show(baseline, unit)}"
    at_most = "" if goal is None else f"{goal:g}x"
    if not ours:
        return Row(work, "not run", compared_with, "", at_most, "")
    value = _median(ours, unit)
    ratio = value / baseline
    verdict = "" if goal is None else _verdict(ratio, goal)
    return Row(work, _show(value, unit), compared_with, f"{ratio:.2f}x", at_most, verdict)


def _median(samples: list[Sample], unit: str) -> float:
    if unit == "MB":
        return statistics.median(sample.peak_mb for sample in samples)
    return median_seconds(samples) * {"s": 1, "ms": 1000}[unit]


def _show(value: float, unit: str) -> str:
    decimals = {"s": 2, "kB": 1, "a minute": 1, "% of a core": 2}.get(unit, 0)
    return f"{value:.{decimals}f} {unit}"


def _verdict(value: float, limit: float) -> str:
    return "met" if value <= limit else "**missed**"
