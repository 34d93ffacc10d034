"""Keeps a Jupyter notebook's outputs with their cells when the cells change.

A merge by lines cannot do that: all cells look alike once a filter has taken their outputs out.
"""

import difflib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

Cell = dict[str, Any]
_ABSENT = object()


def with_outputs(on_disk: bytes, before: bytes, after: bytes, *, in_part: bool) -> bytes | None:
    """Returns the notebook `after` with all that `on_disk` has beyond `before`. None if that has no place in it.

    With `in_part`, the outputs of a cell that has been deleted go with it.
    """
    try:
        full, old, new = (json.loads(text) for text in (on_disk, before, after))
        cells, origins = [], _origins(old["cells"], new["cells"])
        pairs = list(zip(full["cells"], old["cells"], strict=True))
        for position, (full_cell, old_cell) in enumerate(pairs):
            has_outputs = full_cell.get("outputs") != old_cell.get("outputs")
            if has_outputs and not in_part and position not in origins.values():
                return None
        for position, cell in enumerate(new["cells"]):
            cells.append(_merged(*pairs[origins[position]], cell) if position in origins else cell)
        # nbstripout numbers the cells, so a new one may come with an id that another has here.
        ids = Counter(cell["id"] for cell in cells if "id" in cell)
        for position, cell in enumerate(cells):
            if ids[cell.get("id")] > 1:
                cell["id"] = f"{cell['id']}-{position}"
        notebook = _merged(full, old, new) | {"cells": cells}
        return json.dumps(notebook, indent=1, ensure_ascii=False).encode() + b"\n"
    except (ValueError, LookupError, TypeError, AttributeError):  # it is no notebook
        return None


def _origins(old: Sequence[Cell], new: Sequence[Cell]) -> dict[int, int]:
    """Returns for each new cell that is an old one, kept, moved or edited, the position that it had."""
    before, after = ([f"{cell['cell_type']} {''.join(cell['source'])}" for cell in cells] for cells in (old, new))
    steps = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    origins: dict[int, int] = {}
    gaps = []
    for step, old_start, old_end, new_start, new_end in steps:
        if step == "equal":
            origins.update(zip(range(new_start, new_end), range(old_start, old_end), strict=True))
        else:
            gaps.append((range(old_start, old_end), range(new_start, new_end)))
    left = {before[position]: position for positions, _ in gaps for position in positions}
    for position, source in enumerate(after):
        if position not in origins and source in left:
            origins[position] = left.pop(source)
    for old_positions, new_positions in gaps:
        sources = {after[position]: position for position in new_positions if position not in origins}
        for position in sorted(set(old_positions) - set(origins.values())):
            for source in difflib.get_close_matches(before[position], sources, 1):
                origins[sources.pop(source)] = position
    return origins


def _merged(full: Any, old: Any, new: Any) -> Any:
    """Returns the value `new`, with what `full` has in place of `old`."""
    if not all(isinstance(value, dict) for value in (full, old, new)):
        return new if full == old else full
    merged = {key: _merged(*(value.get(key, _ABSENT) for value in (full, old, new))) for key in full | new}
    return {key: value for key, value in merged.items() if value is not _ABSENT}
