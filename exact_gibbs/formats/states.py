"""States written as text, matched to those of a target."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from exact_gibbs.errors import FileError
from exact_gibbs.formats.source import located
from exact_gibbs.targets.space import Space, State, States
from exact_gibbs.targets.target import Target
from exact_gibbs.text.typeset import state_labels


def _reader(space: Space) -> Callable[[str], int]:
    """Reads the code of a state written as `x=1, y=-1`, as `(1, -1)` or as `1 -1`."""
    spelled = {n: {str(v): v for v in own} for n, own in zip(space.names, space.values)}

    def read(text: str) -> int:
        parts = [text]
        if len(spelled) != 1 or text not in spelled[space.names[0]]:
            inner = re.sub(r"^[(\[]|[)\]]$", "", text.strip())
            parts = [part.strip(" '\"") for part in re.split("[,;|]", inner) if part.strip()]
            if len(parts) != len(spelled):
                parts = inner.split()
            pairs = (part.partition("=") for part in parts)
            named = {name.strip(): value.strip() for name, sign, value in pairs if sign}
            if named.keys() == spelled.keys() and len(parts) == len(named):
                parts = [named[name] for name in spelled]
        if len(parts) == len(spelled):
            parts = [values.get(part, part) for values, part in zip(spelled.values(), parts)]
        return space.code(parts)

    return read


def by_state(space: Space, table: Mapping[str, Any]) -> dict[State, Any]:
    """A table with its keys read as states."""
    states = space.listed(list(map(_reader(space), table))).tuples()
    read = dict(zip(states, table.values()))
    if len(read) < len(table):
        raise FileError("two keys name the same state; keep one")
    return read


def match_states(target: Target, labels: Sequence[str] | None, size: int) -> States:
    """The states of the rows; with no labels, those of the target in order."""
    space, support = target.space, target.support
    if labels is None or (labels == list(map(str, range(size))) and len(space.names) > 1):
        if size not in (len(support), space.size):
            raise FileError(
                f"the matrix has {size:,} rows, but the target has {len(support):,} states"
            )
        return support if size == len(support) else space.everything()
    listed = space.everything() if space.size <= max(2**12, size) else support
    states = listed.take(np.arange(min(len(listed), 2**12 + size))).tuples()
    spellings: dict[str, set[int]] = {}
    for names in (state_labels(states), map(space.show, states)):
        for name, code in zip(names, listed.codes.tolist()):
            spellings.setdefault(name, set()).add(code)
    codes: dict[int, str] = {}
    read = _reader(space)
    for label in labels:
        with located(f"the label {label!r:.60}"):
            known = spellings.get(label, ())
            code = min(known) if len(known) == 1 else read(label)
            if codes.setdefault(code, label) != label:
                raise FileError(f"it names the same state as {codes[code]!r:.60}; keep one")
    sources = space.listed(list(codes))
    if (absent := np.flatnonzero(sources.find(support.codes) < 0)).size:
        raise FileError(f"the target's state {space.show(support[absent[0]])} has no row; add one")
    return sources
