"""What holds the state that a step gets: a list, an array of some dtype and shape, a tensor.

The same code can mean different things on each. `s[:]` copies a list and not an array, and
`2*s - 1` wraps around in unsigned integers. So the type comes from the user, by `like` or by an
annotation, or else every plausible type is tried.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from exact_gibbs.errors import KernelError
from exact_gibbs.targets.space import Space, State

_LARGEST_EXACT = 2**53  # up to here, every integer is a float too
_ANNOTATED_ITEMS = {"int": int, "float": float, "bool": bool}


class StateType(NamedTuple):
    """`build` makes a fresh state of this type from the values of the variables."""

    name: str
    build: Callable[[State], Any]


LIST = StateType("a list", list)


def _array_type(dtype: Any) -> StateType:
    dtype = np.dtype(dtype)
    return StateType(f"an array of {dtype}", partial(np.array, dtype=dtype))


def _array_types(space: Space) -> list[StateType]:
    """The arrays that can hold the values, the narrowest first; none if some value is a label."""
    values = [value for variable in space.values for value in variable]
    if not all(type(v) in (bool, int, float) and abs(v) < _LARGEST_EXACT for v in values):
        return []
    dtypes = [np.dtype(bool), np.dtype(int), np.dtype(float)]
    return [_array_type(dtype) for dtype in dtypes[dtypes.index(np.array(values).dtype) :]]


def plausible_types(space: Space, annotation: Any) -> list[StateType]:
    """The types that the step's annotation leaves open, the likeliest first."""
    arrays = _array_types(space)
    hint = str(annotation)
    is_union = "|" in re.sub(r"\[.*\]", "", hint) or "Union[" in hint
    if not is_union and (named := re.match(r"(?:<class '|typing\.)?(list|tuple)\b", hint, re.I)):
        container = list if named[1].lower() == "list" else tuple
        item = re.search(r"\[(int|float|bool)\b", hint)
        if item is None:
            return [StateType(f"a {container.__name__}", container)]
        example = container([_ANNOTATED_ITEMS[item[1]]()] * len(space.names))
        return [type_like(example, space)]
    if not is_union and arrays and re.search("ndarray", hint, re.I):
        dtype = re.search(r"\.(u?int\d+|float\d+|bool)_?\]", hint)
        return [type_like(np.zeros(len(space.names), dtype[1]), space)] if dtype else arrays
    return [*arrays[:1], LIST, *arrays[1:]]


def type_like(example: Any, space: Space) -> StateType:
    """The container, dtype and shape of a real state. The variables fill it in row order.

    >>> space = Space.of(dict.fromkeys("abcd", [0, 1]))
    >>> type_like([[0.0, 0.0], [1.0, 1.0]], space).build((0, 1, 1, 0))
    [[0.0, 1.0], [1.0, 0.0]]
    """
    names = space.names
    size = len(flat_values(example, names))
    if size != len(names):
        raise KernelError(
            f"`like` holds {size:,} value{'' if size == 1 else 's'}, but a state of the target has "
            f"{len(names):,}; pass one real state of your program, or build it in `encode`"
        )
    state_type = StateType(_describe(example), partial(_build, copy(example), names))
    for rank in range(max(space.sizes)):  # between them, these states hold every value
        state = tuple(values[min(rank, len(values) - 1)] for values in space.values)
        try:
            held = flat_values(state_type.build(state), names)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            held = []
        if tuple(held) != state:
            raise KernelError(
                f"{state_type.name}, as `like` is, cannot hold the state {space.show(state):.100}; "
                "give the target the values that your program uses, or convert them in `encode`"
            )
    return state_type


def by_name(state: Any, names: tuple[str, ...]) -> list[Any] | None:
    """The values of a dict or a pandas Series that names every variable; None for all else."""
    if not hasattr(state, "keys") or not {*map(str, state.keys())} >= {*names}:
        return None
    named = {str(name): value for name, value in state.items()}
    return [named[name] for name in names]


def flat_values(state: Any, names: tuple[str, ...]) -> list[Any]:
    """The values that a state holds, in row order, as Python's own numbers and labels."""
    items = by_name(state, names)
    if items is None:
        items = list(state.values()) if isinstance(state, Mapping) else _as_python(state)
    if not isinstance(items, list | tuple):
        return [items]
    values = [_as_python(item) for item in items]
    # A tuple among as many values as there are variables is a label, and otherwise a row.
    while values and all(
        isinstance(row, list) or (isinstance(row, tuple) and len(values) < len(names))
        for row in values
    ):
        values = [_as_python(value) for row in values for value in row]
    return [value[0] if isinstance(value, list) and len(value) == 1 else value for value in values]


def _as_python(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _describe(example: Any) -> str:
    kind = "array" if isinstance(example, np.ndarray) else type(example).__name__
    name = f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"
    if not np.isscalar(example) and hasattr(example, "dtype"):
        shape = tuple(example.shape)
        return f"{name} of {example.dtype}" + (f" with shape {shape}" if len(shape) != 1 else "")
    if isinstance(example, list | tuple) and example[0] is not None:
        return f"{name} of {type(example[0]).__name__}"
    return name


def _build(example: Any, names: tuple[str, ...], state: State) -> Any:
    if by_name(example, names) is None:
        is_flat = isinstance(example, list | tuple) and len(example) == len(names)
        return _fill(example, iter(state), is_flat=is_flat)
    built, values = copy(example), dict(zip(names, state))
    for key, item in example.items():
        if str(key) in values:
            built[key] = _fill(item, iter([values[str(key)]]), is_flat=True)
    return built


def _fill(example: Any, values: Iterator[Any], *, is_flat: bool) -> Any:
    """A copy of the example with the next values in it. In a flat one, a tuple is a label."""
    if isinstance(example, bool | int | float | np.number | np.bool_):
        return type(example)(next(values))
    if hasattr(example, "shape") and not np.isscalar(example):
        cells = [next(values) for _ in range(int(np.prod(example.shape)))]
        if hasattr(example, "new_tensor"):  # PyTorch
            return example.new_tensor(cells).reshape(example.shape)
        if hasattr(example, "index"):  # pandas
            return type(example)(cells, index=example.index, dtype=example.dtype)
        dtype = None if example.dtype.kind == "U" else example.dtype  # whose width is incidental
        return example.__array_namespace__().asarray(cells, dtype=dtype).reshape(example.shape)
    if isinstance(example, Mapping):
        return {key: _fill(item, values, is_flat=True) for key, item in example.items()}
    if isinstance(example, list | tuple):
        items = [
            next(values) if is_flat and type(item) is tuple else _fill(item, values, is_flat=False)
            for item in example
        ]
        return getattr(type(example), "_make", type(example))(items)  # a named tuple has `_make`
    return next(values)
