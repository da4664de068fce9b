"""What holds the state that a step gets: a list, an array of some dtype and shape, a tensor.

The same code can mean different things on each. `s[:]` copies a list and not an array, and
`2*s - 1` wraps around in unsigned integers. So the type comes from the user, by `like` or by an
annotation, or else every plausible type is tried.
"""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from math import isclose
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from exact_gibbs.errors import KernelError
from exact_gibbs.targets.space import Space, State

_LARGEST_EXACT = 2**53  # up to here, every integer is a float too
_COARSEST_ROUNDING = 2**-8  # relative; that of a bfloat16
_CONTAINERS = (list, tuple, deque, dict)
_NUMBERS = (int, float, np.number, np.bool_)
_SCALAR_HINT = re.compile(r"(?:<class ')?(int|float|bool|str)(?:'>)?")
"""An annotation such as `int`, as text: the class prints one way, and a postponed one another."""
_ANNOTATED_ITEMS = {"int": int, "float": float, "bool": bool}


class StateType(NamedTuple):
    """`build` makes a fresh state of this type from the values of the variables."""

    name: str
    build: Callable[[State], Any]
    is_immutable: bool = False
    """Whether a step cannot change it in place, and so must return the new state."""
    rounded: Mapping[tuple[int, float], Any] = {}
    """The values that it holds only as the nearest float, by the variable and that float."""


_LIST = StateType("a list", list)
_TUPLE = StateType("a tuple", tuple, is_immutable=True)
_VALUE = StateType("a single value", itemgetter(0), is_immutable=True)
_ARRAYS: dict[Any, StateType] = {
    dtype: StateType(f"an array of {dtype}", partial(np.array, dtype=dtype))
    for dtype in map(np.dtype, (bool, int, float))
}
"""The arrays that are tried unasked, the narrowest first."""
BOOLEANS = _ARRAYS[np.dtype(bool)]


def _array_types(space: Space) -> list[StateType]:
    """The arrays that can hold the values, the narrowest first; none if some value is a label."""
    values = [value for variable in space.values for value in variable]
    if not all(type(v) in (bool, int, float) and abs(v) < _LARGEST_EXACT for v in values):
        return []
    return [array for dtype, array in _ARRAYS.items() if np.can_cast(np.array(values).dtype, dtype)]


def tensor_types(space: Space) -> list[StateType]:
    """The flat tensors, of PyTorch's default types, that hold the values. It must be imported."""
    torch, types = sys.modules["torch"], []
    for dtype in (torch.get_default_dtype(), torch.int64) if _array_types(space) else ():
        with suppress(KernelError):
            types.append(type_like(torch.zeros(len(space.names), dtype=dtype), space))
    return types


def plausible_types(space: Space, annotation: Any) -> list[StateType]:
    """The types that the step's annotation leaves open, the likeliest first.

    The annotation is read as text, since it may be postponed and name what cannot be imported. One
    that is a union, or is not recognised, rules nothing out. That is the safe side, since a verdict
    needs all the types on which the step runs to agree.
    """
    arrays = _array_types(space)
    hint = str(annotation)
    is_union = "|" in re.sub(r"\[.*\]", "", hint) or "Union[" in hint  # not `list[a | b]`
    if len(space.names) == 1 and (item := _SCALAR_HINT.fullmatch(hint)):
        return [_VALUE if item[1] == "str" else type_like(_ANNOTATED_ITEMS[item[1]](), space)]
    if not is_union and (named := re.match(r"(?:<class '|typing\.)?(list|tuple)\b", hint, re.I)):
        container = list if named[1].lower() == "list" else tuple
        item = re.search(r"\[(int|float|bool)\b", hint)
        if item is None:
            return [StateType(f"a {container.__name__}", container)]
        return [type_like(container([_ANNOTATED_ITEMS[item[1]]()] * len(space.names)), space)]
    if not is_union and arrays and re.search("ndarray", hint, re.I):
        dtype = re.search(r"\.(u?int\d+|float\d+|bool)_?\]", hint)
        return [type_like(np.zeros(len(space.names), dtype[1]), space)] if dtype else arrays
    is_tensor = re.fullmatch(r"(?:<class ')?(torch\.)?Tensor(?:'>)?", hint)
    if is_tensor and "torch" in sys.modules and (tensors := tensor_types(space)):
        return tensors
    single = [_VALUE] if len(space.names) == 1 else []
    return [*arrays[:1], _LIST, *arrays[1:], _TUPLE, *single]


def type_like(example: Any, space: Space) -> StateType:
    """The container, dtype and shape of a real state. The variables fill it in row order.

    >>> space = Space.of(dict.fromkeys("abcd", [0, 1]))
    >>> type_like([[0.0, 0.0], [1.0, 1.0]], space).build((0, 1, 1, 0))
    [[0.0, 1.0], [1.0, 0.0]]
    """
    names = space.names
    # A dict that names the variables is measured whole, so that a further key is noticed.
    size = len(example if by_name(example, names) else flat_values(example, names))
    if size != len(names):
        raise KernelError(
            f"`like` holds {size:,} value{'' if size == 1 else 's'}, but a state of the target has "
            f"{len(names):,}; pass a state that holds just those, or build yours in `encode`"
        )
    if has_fields_out_of_order(example, names):
        raise KernelError(
            "the fields of `like` name the variables in another order than the target's "
            f"({', '.join(names):.100}); reorder either, or build your state in `encode`"
        )
    build = _builder(_copy_with_layout(example), names)
    if isinstance(example, np.ndarray) and not example.flags.writeable:
        build = partial(_read_only, build)
    state_type = StateType(describe_type(example), build)
    # A type may change a value in silence, as an integer array does 0.5. So each is read back.
    # The nearest float stands for a value, unless it is also the nearest to another.
    meanings: dict[tuple[int, Any], Any] = {}
    for rank in range(max(space.sizes)):  # between them, these states hold every value
        state = tuple(values[min(rank, len(values) - 1)] for values in space.values)
        try:
            held = flat_values(state_type.build(state), names)
            meant = tuple(map(meanings.setdefault, enumerate(held), state))
            fits = meant == state and all(map(_is_held_as, state, held))
        except (TypeError, ValueError, OverflowError, RuntimeError):
            fits = False
        if not fits:
            raise KernelError(
                f"{state_type.name}, as `like` is, cannot hold the state {space.show(state):.100}; "
                "give the target the values that your program uses, or convert them in `encode`"
            )
    rounded = {place: value for place, value in meanings.items() if place[1] != value}
    return state_type._replace(rounded=rounded)


def _read_only(build: Callable[[State], Any], state: State) -> Any:
    array = build(state)
    array.flags.writeable = False
    return array


def refuse_shared_cells(like: Any) -> None:
    """Raise if a write to one variable of the user's state would change another.

    No fresh state can be like that, since its variables must be free to differ.
    """
    pending, seen = [like], set()
    while pending:
        part = pending.pop()
        is_array = isinstance(part, np.ndarray) and part.flags.writeable
        repeats_cells = is_array and any(
            n > 1 and not gap for n, gap in zip(part.shape, part.strides)
        )
        if _is_tensor(part):
            repeats_cells = any(n > 1 and not gap for n, gap in zip(part.shape, part.stride()))
        if id(part) in seen or repeats_cells:
            raise KernelError(
                "`like` holds one row more than once, as [[0] * n] * n does, so a change to one "
                "variable would change others; make each row anew, here and in your program"
            )
        if is_array or isinstance(part, list | deque | dict | bytearray):
            seen.add(id(part))
        if isinstance(part, _CONTAINERS):
            pending += part.values() if isinstance(part, dict) else part


def _is_held_as(value: Any, held: Any) -> bool:
    """Whether what was read back is the value itself, or a float that it was rounded to."""
    is_float = isinstance(held, float)
    return held == value or (is_float and isclose(held, value, rel_tol=_COARSEST_ROUNDING))


def type_key(state: Any) -> tuple[Any, ...]:
    """Equal for states that code cannot tell apart by their types.

    For a Python container it is the class and the types of the items. For all else it is the class,
    the dtype and the shape.
    """
    if isinstance(state, _CONTAINERS):
        return type(state), _item_types(state)
    return type(state), getattr(state, "dtype", None), getattr(state, "shape", None)


def are_indistinguishable(first: Any, second: Any) -> bool:
    """Whether two plain arrays, tensors, lists, tuples or values differ in identity alone.

    Bytes and text are compared, since they show the sign of a zero. The rows of a list must have
    as many references, so that none is shared in one list alone. All else gives False.
    """
    if type(first) is not type(second):
        return False
    if type(first) is np.ndarray:
        forms = [(a.dtype, a.shape, a.strides, a.flags.writeable) for a in (first, second)]
        return forms[0] == forms[1] and first.tobytes() == second.tobytes()
    if _is_tensor(first):
        if not all(t.is_leaf and t.grad is None and not vars(t) for t in (first, second)):
            return False
        looks = [
            (t.dtype, t.stride(), t.requires_grad, t.is_inference(), repr(t.tolist()))
            for t in (first, second)
        ]
        return looks[0] == looks[1] and first.untyped_storage().resizable()  # or NumPy shares it
    if _is_jax_array(first):  # whose `aval` has its dtype, its shape, and whether its type is weak
        return bool(first.aval == second.aval and first.tobytes() == second.tobytes())
    if type(first) is list and {*map(type, first)} == {list}:
        are_held_alike = [*map(sys.getrefcount, first)] == [*map(sys.getrefcount, second)]
        return are_held_alike and all(map(are_indistinguishable, first, second))
    items, others = (first, second) if type(first) in (list, tuple) else ([first], [second])
    have_same_types = [*map(type, items)] == [*map(type, others)]
    return have_same_types and all(map(np.isscalar, items)) and repr(items) == repr(others)


def is_list_of_integers(value: Any) -> bool:
    """Whether it is a flat list of Python's integers, and of no subclass of either."""
    return type(value) is list and {*map(type, value)} == {int}


def _is_jax_array(value: Any) -> bool:
    return type(value).__module__.startswith("jaxlib")


def _item_types(container: Any) -> frozenset[type]:
    """The types of the items in a container, and in the containers that it holds."""
    items = container.values() if isinstance(container, dict) else container
    types = frozenset(map(type, items))
    if not any(issubclass(item_type, _CONTAINERS) for item_type in types):
        return types
    return frozenset().union(
        *(_item_types(item) if isinstance(item, _CONTAINERS) else {type(item)} for item in items)
    )


def other_types(examples: Iterable[Any], given: StateType, space: Space) -> dict[str, StateType]:
    """By name, the types of these new states that differ from the type that the step was given.

    Each call may put one more item of a new type into a container, until all its numbers are of
    that type. That matters: two of NumPy's Booleans add up to True, and its integers wrap around.
    """
    fresh, types = given.build(space.state(0)), {}
    for example in examples:
        if type_key(example) == type_key(fresh):
            continue
        candidates = [example]
        if isinstance(example, _CONTAINERS):
            known = _item_types(fresh) if isinstance(fresh, _CONTAINERS) else ()
            new = sorted(_item_types(example).difference(known), key=str)
            numbers = (item_type for item_type in new if issubclass(item_type, _NUMBERS))
            candidates[:0] = (_with_numbers_as(number, example) for number in numbers)
        for candidate in candidates:  # the first that can hold every state
            with suppress(KernelError, TypeError, ValueError, AttributeError):
                state_type = type_like(candidate, space)
                types[state_type.name] = state_type._replace(is_immutable=np.isscalar(example))
                break
    return types


def have_one_container(first: StateType, second: StateType, space: Space) -> bool:
    """Whether two types differ in their numbers alone. Bare values have no container at all."""
    states = first.build(space.state(0)), second.build(space.state(0))
    return len({None if np.isscalar(state) else type(state) for state in states}) == 1


def _with_numbers_as(number_type: type, example: Any) -> Any:
    """An example with the same containers, in which every number is of this type."""
    if isinstance(example, dict):
        return {key: _with_numbers_as(number_type, item) for key, item in example.items()}
    if isinstance(example, _CONTAINERS):
        items = [_with_numbers_as(number_type, item) for item in example]
        return getattr(type(example), "_make", type(example))(items)  # a named tuple has `_make`
    return number_type(0) if isinstance(example, _NUMBERS) else example


def by_name(state: Any, names: tuple[str, ...]) -> list[Any] | None:
    """The values of a dict or a pandas Series that names every variable; None for all else."""
    if not hasattr(state, "keys") or not {*map(str, state.keys())} >= {*names}:
        return None
    named = {str(name): value for name, value in state.items()}
    return [named[name] for name in names]


def has_fields_out_of_order(state: Any, names: Sequence[Any]) -> bool:
    """Whether it is a named tuple that has these names as its fields, in another order."""
    fields = getattr(state, "_fields", None) if isinstance(state, tuple) else None
    return fields is not None and {*fields} == {*names} and [*fields] != [*names]


def flat_values(state: Any, names: tuple[str, ...]) -> list[Any]:
    """The values that a state holds, in row order, as Python's own numbers and labels.

    Nested rows are joined, and a list of one item counts as that item. Nothing is checked: the
    caller compares the number of values with that of the variables.
    """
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


def _copy_with_layout(example: Any) -> Any:
    """A copy of an example, which the user may go on to change.

    An array's layout is kept, since `ravel` gives a view only of one that is contiguous.
    """
    if _is_tensor(example):
        return example.detach().requires_grad_(example.requires_grad and example.is_leaf)
    return _in_layout_of(example, example.copy()) if type(example) is np.ndarray else copy(example)


def _is_tensor(value: Any) -> bool:
    """Whether it is one of PyTorch's tensors, which this does not import."""
    return hasattr(type(value), "new_tensor")


def _tensor_like(example: Any, cells: list[Any]) -> Any:
    """A tensor with the example's strides, which decide whether `reshape` copies or views."""
    tensor = example.new_tensor(cells).reshape(example.shape)
    if not example.is_contiguous() and all(example.stride()):
        tensor = example.new_empty_strided(example.shape, example.stride()).copy_(tensor)
    return tensor.detach().requires_grad_(example.requires_grad)


def _in_layout_of(example: Any, array: Any) -> Any:
    """The array in the example's kind of layout: C's order, Fortran's, padded rows, or strided.

    The strides themselves may differ. The kind is what decides whether NumPy copies or views.
    """
    if type(example) is not np.ndarray or example.flags.c_contiguous:
        return array
    if example.flags.f_contiguous:
        return np.asfortranarray(array)
    if example.strides[-1] == example.itemsize:  # the inside of a padded lattice
        return np.pad(array, 1)[(slice(1, -1),) * array.ndim]
    return np.repeat(array, 2, axis=-1)[..., ::2]  # the same cells, with a gap after each


def _as_python(value: Any) -> Any:
    """An array, a tensor or a deque as a list, and a NumPy scalar as a Python one."""
    if isinstance(value, deque | bytearray):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def describe_type(example: Any) -> str:
    """The type of a state in words, such as "an array of int8 with shape (3, 3)".

    It is also the name by which readings are told apart. None as an item stands for any value.
    """
    kind = "array" if isinstance(example, np.ndarray) else type(example).__name__
    kind = "JAX array" if _is_jax_array(example) else kind
    name = f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"
    if not np.isscalar(example) and hasattr(example, "dtype"):
        shape = tuple(example.shape)
        return f"{name} of {example.dtype}" + (f" with shape {shape}" if len(shape) != 1 else "")
    if isinstance(example, _CONTAINERS) and (types := _item_types(example) - {NoneType}):
        items = (("numpy." if t.__module__ == "numpy" else "") + t.__name__ for t in types)
        return f"{name} of {' and '.join(sorted(items))}"
    return name


def _builder(example: Any, names: tuple[str, ...]) -> Callable[[State], Any]:
    """The `build` for an example. It runs on every path, so the commonest types get a short way."""
    if type(example) is np.ndarray and example.flags.c_contiguous and example.dtype.kind in "biuf":
        if example.ndim == 1:
            return partial(np.array, dtype=example.dtype)
        return lambda state: np.array(state, example.dtype).reshape(example.shape)
    if type(example) is list and {*map(type, example)} in ({int}, {float}, {bool}):
        return lambda state: list(map(type(example[0]), state))
    return partial(_build, example, names)


def _build(example: Any, names: tuple[str, ...], state: State) -> Any:
    """A state like the example, filled by name if that names the variables, and else in order."""
    if by_name(example, names) is None:
        is_flat = isinstance(example, list | tuple) and len(example) == len(names)
        return _fill(example, iter(state), is_flat=is_flat)
    built, values = copy(example), dict(zip(names, state))
    for key, item in example.items():
        built[key] = _fill(item, iter([values[str(key)]]), is_flat=True)
    return built


def _fill(example: Any, values: Iterator[Any], *, is_flat: bool) -> Any:
    """A copy of the example with the next values in it. In a flat one, a tuple is a label."""
    if isinstance(example, _NUMBERS):
        return type(example)(next(values))
    if hasattr(example, "shape") and not np.isscalar(example):
        cells = [next(values) for _ in range(int(np.prod(example.shape)))]
        if _is_tensor(example):
            return _tensor_like(example, cells)
        if hasattr(example, "index"):  # pandas
            return type(example)(cells, index=example.index, dtype=example.dtype)
        dtype = None if example.dtype.kind == "U" else example.dtype  # whose width is incidental
        # NumPy, or a library with its interface, such as JAX.
        array = example.__array_namespace__().asarray(cells, dtype=dtype).reshape(example.shape)
        return _in_layout_of(example, array)
    if isinstance(example, Mapping):
        return {key: _fill(item, values, is_flat=True) for key, item in example.items()}
    if isinstance(example, deque):
        return deque((_fill(item, values, is_flat=True) for item in example), example.maxlen)
    if isinstance(example, list | tuple | bytearray):
        items = [
            next(values) if is_flat and type(item) is tuple else _fill(item, values, is_flat=False)
            for item in example
        ]
        return getattr(type(example), "_make", type(example))(items)  # a named tuple has `_make`
    return next(values)  # a label, or None: the value goes in as it is
