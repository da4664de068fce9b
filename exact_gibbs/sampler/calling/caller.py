"""How a step is called: its state, its generator and its parameters going in, a state back."""

import inspect
import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property, partial
from math import isclose
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from exact_gibbs.errors import KernelError, ModelError
from exact_gibbs.sampler.audit.object_graph import ObjectGraph, Slot, UserCode
from exact_gibbs.sampler.calling.encoder import Encoder
from exact_gibbs.sampler.calling.state_types import (
    StateType,
    by_name,
    flat_values,
    has_fields_out_of_order,
    is_list_of_integers,
    type_key,
)
from exact_gibbs.sampler.providers import DEFAULT_GENERATOR, PROVIDER_OF, STAND_INS
from exact_gibbs.sampler.providers.jax_random import KEY_STYLES
from exact_gibbs.sampler.providers.jax_random.arguments import draws_with_jax, is_key_name
from exact_gibbs.sampler.proxies.deferred import Deferred
from exact_gibbs.sampler.proxies.standins import has_stand_in
from exact_gibbs.sampler.run import ACTIVE, Habit, NeedsRealFloat, Run, current, give_up
from exact_gibbs.targets.space import Space, State
from exact_gibbs.targets.target import Target
from exact_gibbs.text.digits import abridged, in_full

if TYPE_CHECKING:  # which imports JAX
    from exact_gibbs.sampler.providers.jax_random.session import Session

_GENERATOR_NAMES = {"rng", "prng", "random_state", "generator", "gen", "rs", "random", "rnd"}
_LEADING_NAMES = {"rng", "prng"}
"""Those that mean a generator even in the first place. `gen` or `rs` may well be a state."""
_BOOLEANS = (bool, np.bool_)  # as from a step that says whether it accepted its move
_PYTHONS = {int, float, bool}
_NOT_PLAIN = None, ()
_BARE = (tuple, int, float, np.number, np.bool_)
"""Results that may as well be statistics of a move as a state of one or two variables."""
AMBIGUOUS_RESULT = (
    "may change its argument and returns something else, and either could be the new state; if it "
    "is what the step returns, pass decode=lambda new: new, and if it is the argument, wrap the "
    "step in a function that returns None"
)


class Outside(NamedTuple):
    """The outcome of a path on which the step returned values that are no state."""

    values: tuple[str, ...]
    variable: int
    """The first variable with a value that it does not have."""


class Carried(NamedTuple):
    """An argument that comes from an earlier call. It may be None, if `encode` gives that."""

    argument: Any


def signature_of(step: Any) -> inspect.Signature:
    """The step's signature. Compiled code that shows none is taken to get the state alone."""
    if not callable(step):
        raise KernelError(f"the step must be a function such as step(state, rng), not {step!r:.60}")
    try:
        return inspect.signature(step)
    except ValueError:  # compiled code
        return inspect.signature(lambda state: None)


def is_generator_name(name: str) -> bool:
    """Whether an argument of this name asks for a generator, or for a JAX key."""
    return name in _GENERATOR_NAMES or is_key_name(name)


def takes_generator_first(step: Any) -> bool:
    """Whether the step is of the form step(key, state), as is usual with JAX."""
    arguments = list(signature_of(step).parameters.values())[:2]
    kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    are_required = all(p.kind in kinds and p.default is p.empty for p in arguments)
    if len(arguments) < 2 or not are_required or is_generator_name(arguments[1].name):
        return False
    return arguments[0].name in _LEADING_NAMES or is_key_name(arguments[0].name)


def state_argument(step: Any) -> inspect.Parameter:
    """The argument for the state, of a step that `generator_keyword` has let pass."""
    return list(signature_of(step).parameters.values())[takes_generator_first(step)]


def parameters_of(step: Callable[..., Any], target: Target) -> tuple[str, ...]:
    """The parameters of the target that the step has arguments for.

    >>> parameters_of(lambda state, rng, r: state, Target({"x": [1, -1]}, "1 + r*x"))
    ('r',)
    """
    others = list(signature_of(step).parameters)[1 + takes_generator_first(step) :]
    return tuple(name for name in others if name in target.domain.symbols)


def _may_be_generator(default: Any) -> bool:
    """Whether an argument with this default may take a generator.

    Not so for `random=np.random.rand` or `rng=random`, which the patches follow as they are.
    """
    if isinstance(default, ModuleType | Collection) or callable(default):
        return default is inspect.Parameter.empty
    return True


def generator_argument(step: Any, parameters: Sequence[str]) -> inspect.Parameter | None:
    """The argument for the generator: one named like it, or else the first with no default."""
    others = list(signature_of(step).parameters.values())
    if takes_generator_first(step):
        return others[0]
    others = others[1:]
    others = [p for p in others if p.name not in parameters]
    others = [p for p in others if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    named = [p for p in others if p.name in _GENERATOR_NAMES and _may_be_generator(p.default)]
    # With a default, `key` may as well be that of a sort.
    keys = [p for p in others if is_key_name(p.name)]
    named += [p for p in keys if p.default is p.empty or draws_with_jax(step)]
    return next(iter(named + [p for p in others if p.default is p.empty]), None)


def stated_generator(given: Any, argument: inspect.Parameter | None) -> str | None:
    """The dotted name of the class that the option, an annotation or a default states, if any.

    A step that takes no generator needs only one reading, and gets the default class. Names are
    matched as text, since an annotation may be postponed. `STAND_INS` lists `RandomState` before
    `Random`, which it contains, so the first match is the right one.
    """
    if given is not None:
        for name in STAND_INS:
            if name.partition(".")[0] in sys.modules and given is resolve_name(name):
                return name
        *others, last = (name for name in STAND_INS if name.partition(".")[0] in sys.modules)
        raise KernelError(
            f"generator must be one of the classes {', '.join(others)} and {last}, "
            f"not {given!r:.60}"
        )
    if argument is None:
        return DEFAULT_GENERATOR
    hint = f"{argument.annotation} {type(argument.default)}"
    if "torch" in hint and "Generator" in hint:  # NumPy's class has the same name
        return "torch.Generator"
    classes = [name for name in STAND_INS if name not in KEY_STYLES]
    return next((name for name in classes if name.rpartition(".")[2] in hint), None)


def generator_place(step: Any, keyword: str | None) -> int | None:
    """As `Caller.place`. A key goes by position where it can, since `vmap` maps every keyword."""
    if takes_generator_first(step):
        return 0
    second = list(signature_of(step).parameters.values())[1:2]
    is_second = any(p.name == keyword and p.kind == p.POSITIONAL_OR_KEYWORD for p in second)
    return 1 if keyword == "" or (is_second and is_key_name(str(keyword))) else None


def generator_keyword(step: Any, target: Target, parameters: Sequence[str]) -> str | None:
    """As `Caller.keyword`. Raises if the step cannot be called with what it will get."""
    argument, signature = generator_argument(step, parameters), signature_of(step)
    for name in set(parameters_of(step, target)).difference(parameters):
        if signature.parameters[name].default is signature.empty:
            raise KernelError(f'the step takes {name}; pass parameters=["{name}"]')
    keyword = None
    if argument is not None:
        keyword = "" if argument.kind == argument.POSITIONAL_ONLY else argument.name
    place = generator_place(step, keyword)
    by_keyword = [keyword] if keyword and place is None else []
    try:
        signature.bind(
            *[None] * (1 + (place is not None)), **dict.fromkeys([*parameters, *by_keyword])
        )
    except TypeError as error:
        leading = [str(keyword), "state"] if place == 0 else ["state", "rng"][: 1 + bool(argument)]
        wanted = ", ".join([*leading, *parameters])
        raise KernelError(
            f"the step cannot be called as step({wanted}): {error}; list its symbolic "
            "arguments in `parameters`, and fix the others with functools.partial"
        ) from None
    return keyword


def _dtype(state: Any) -> str:
    """As text, since NumPy's float64 equals None."""
    return str(getattr(state, "dtype", None))


def _plain_reading(value: Any) -> tuple[Hashable, tuple[Any, ...]]:
    """The form and the items of an array of numbers, or of a flat list of Python's numbers."""
    if type(value) is np.ndarray:
        if (dtype := value.dtype).kind in "biuf":
            return (dtype, value.shape), (*value.ravel().tolist(),)
    elif type(value) is list and (types := frozenset(map(type, value))) <= _PYTHONS:
        return (types, len(value)), (*value,)
    return _NOT_PLAIN


@dataclass(frozen=True)
class Caller:
    """Calls a step on states of a space, under one reading of what it takes and gives."""

    step: Callable[..., Any]
    space: Space
    encode: Callable[[Any], Any] | None
    decode: Callable[[Any], Any] | None
    keyword: str | None
    """The name of the generator's argument; empty if it goes by position, None if there is none."""
    state_type: StateType
    generator: str
    """The class of the generator, as a key of `STAND_INS`."""
    ignores_result: bool = False
    """Whether the new state is the argument, whatever the step returns."""
    session: "Session | None" = None
    """What makes the calls, if the step takes a JAX key."""

    @cached_property
    def place(self) -> int | None:
        """The position of the generator among the arguments; None if it goes by keyword."""
        return generator_place(self.step, self.keyword)

    def invoke(self, given: Any, rng: Any, parameters: Mapping[str, Any]) -> Any:
        """Call the step itself."""
        if self.place is not None:
            return self.step(*((given, rng) if self.place else (rng, given)), **parameters)
        if self.keyword:
            parameters = {self.keyword: rng, **parameters}
        return self.step(given, **parameters)

    @property
    def roots(self) -> list[Slot]:
        """The user's functions, from which all else that a run may touch is reached."""
        return [Slot("step", self.step), Slot("encode", self.encode), Slot("decode", self.decode)]

    @cached_property
    def user_code(self) -> UserCode:
        return UserCode.of(self.step)

    def graph(self, skipped: Collection[str] = ()) -> ObjectGraph:
        """All that the step reaches now, other than through the skipped names."""
        return ObjectGraph(self.user_code, self.roots, skipped)

    def fresh(self, state: State) -> Any:
        """What the step gets for a state."""
        if self._is_plain_array:  # which is copied in a quarter of the time that it is built in
            try:
                return self._arrays[state].copy()
            except KeyError:
                return self._arrays.setdefault(state, self.state_type.build(state)).copy()
        if not (self.session or self.encode):
            return self.state_type.build(state)
        build = (
            partial(self.session.built, self.state_type) if self.session else self.state_type.build
        )
        return self.encoder(partial(build, state)) if self.encoder else build(state)

    @cached_property
    def encoder(self) -> Encoder | None:
        return Encoder(self.encode, self.user_code) if self.encode else None

    def state_graph(self, given: Any, skipped: Collection[str]) -> ObjectGraph:
        """All that is stored in such an object, other than under the skipped names."""
        return ObjectGraph(self.user_code, [Slot("state", given)], skipped)

    @cached_property
    def _codes(self) -> dict[tuple[Any, ...], Hashable]:
        """The outcome for each tuple of values that was met so far."""
        return {}

    @cached_property
    def _rng(self) -> Any:
        return PROVIDER_OF[self.generator].argument(self.generator)

    def __getstate__(self) -> dict[str, Any]:
        """A worker has stand-ins of its own, and fills its own caches."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _arrays(self) -> dict[State, Any]:
        """A model for each state that was given as a plain array."""
        return {}

    @cached_property
    def _is_plain_array(self) -> bool:
        """Whether the step gets an array of numbers that are the very values of the variables."""
        example = self.state_type.build(self.space.state(0))
        if type(example) is not np.ndarray or not example.flags.carray:
            return False
        return example.dtype.kind in "biuf" and not (
            self.encode or self.decode or self.state_type.rounded
        )

    @cached_property
    def _reads_values_as_they_are(self) -> bool:
        """Whether the numbers in a plain result are the values of the variables."""
        return not (self.encode or self.decode or self.state_type.rounded or self.ignores_result)

    def _unrounded(self, values: tuple[Any, ...]) -> tuple[Any, ...]:
        """With the target's values in place of the floats in which the state's type holds them."""
        rounded = self.state_type.rounded
        return tuple(map(rounded.get, enumerate(values), values)) if rounded else values

    def __call__(
        self, state: State, parameters: Mapping[str, Any], carried: Carried | None = None
    ) -> Hashable:
        """The code of the state after one step, or `Outside`.

        With `carried`, `encode` is not called. A real run loads its state once, so a value that
        `encode` would refresh stays stale there.
        """
        run = ACTIVE.run or current()
        given = run.argument = carried.argument if carried else self.fresh(state)
        run.is_in_step = True
        if self.session:
            result = self.session.call(self, given, parameters)
        else:
            result = self.invoke(given, self._rng, parameters)
        # Most calls end as an earlier one did, so that there is nothing more to learn from them.
        old_form, old = _plain_reading(given) if self._reads_values_as_they_are else _NOT_PLAIN
        is_in_place = result is None or result is given
        new_form, new = (old_form, old) if is_in_place or not old else _plain_reading(result)
        ending = result is None, is_in_place, old_form, new_form, old == state, old == new
        if new and ending in run.context.endings and (code := self._codes.get(new)) is not None:
            run.result = given if is_in_place else result
            return code
        code = self._outcome(run, state, given, result)
        if new:
            run.context.endings.add(ending)
        return code

    def leaves_argument(self, result: Any) -> bool:
        """Whether a step that gave this works in place. A Boolean is no state of several values."""
        is_flag = type(result) in _BOOLEANS and len(self.space.names) > 1
        return result is None or self.ignores_result or is_flag

    def _outcome(self, run: Run, state: State, given: Any, result: Any) -> Hashable:
        """Read what a call has left, and note the habits and the types that it shows.

        If the argument and the result are plain, what is noted must follow from the `ending` in
        `__call__`, since other calls with that ending do not come here.
        """
        context = run.context
        if result is given or result is None:
            context.habits.add(Habit.RETURNS_NONE if result is None else Habit.RETURNS_ARGUMENT)
        if self.leaves_argument(result):
            result = given
        # A deferred array would bring this run's open comparisons into the next.
        is_deferred = isinstance(result, Deferred)
        run.result = np.asarray(result) if is_deferred else result
        # Such an array is newly made, so it is no buffer that a plain array could be mixed up with.
        if result is not given and not (is_deferred and type(given) is np.ndarray):
            context.habits.add(Habit.RETURNS_OTHER_OBJECT)
        if not is_list_of_integers(result):
            context.habits.add(Habit.LEAVES_OTHER_THAN_INTEGER_LIST)
        values = self._values(self.decode(result) if self.decode else result)
        # In a wider float, the rounded value would stay with the next call as another number.
        if self.state_type.rounded and (self.decode or _dtype(result) == _dtype(given)):
            values = self._unrounded(values)
        if not self.decode:
            self._note_habits(state, given, result, values)
            context.new_states.setdefault(type_key(result), self._in_order(result))
        if (code := self._codes.get(values)) is None:
            code = self._codes[values] = self._code(values)
        return code

    def _note_habits(self, state: State, given: Any, result: Any, values: tuple[Any, ...]) -> None:
        """Record what tells whether the new state is the result or the changed argument."""
        if result is given:
            left_in_place = values
        elif has_stand_in(given):  # it was used as scratch space, and holds no state
            return
        else:
            try:
                left_in_place = self.values_in(given)
            except ModelError:  # `encode` may have made an object of it
                if isinstance(result, tuple) and self._has_changed(given, state):
                    give_up(f"the step {AMBIGUOUS_RESULT}")
                return
        habits = current().context.habits
        if left_in_place != state:
            habits.add(Habit.CHANGES_ARGUMENT)
        if left_in_place == values:  # both readings give the same state
            return
        if isinstance(result, _BARE) and len(state) <= 2 and left_in_place != state:
            give_up(f"the step {AMBIGUOUS_RESULT}")
        is_alike = type(result) is type(given) and _dtype(result) == _dtype(given)
        habits.add(Habit.RETURNS_OTHER_STATE if is_alike else Habit.RETURNS_OTHER_TYPE)

    def _has_changed(self, given: Any, state: State) -> bool:
        """Whether the object that the step got for a state now differs from a fresh one."""
        contents = self.state_graph(given, ()).contents
        return contents != self.state_graph(self.fresh(state), ()).contents

    def _no_state(self, result: Any) -> ModelError:
        """The error for a result that cannot be read as a state."""
        size = len(self.space.names)
        return ModelError(
            f"the step gave {abridged(result, repr):.80}, which is no state of {size} "
            f"value{'' if size == 1 else 's'}; return the new state, or None after changing it in "
            "place, or pass `decode`"
        )

    @cached_property
    def _keys(self) -> list[Any] | None:
        """The keys of a dict or a Series that the step gets, if they do not name the variables."""
        example = self.state_type.build(self.space.state(0))
        is_keyed = hasattr(example, "keys") and by_name(example, self.space.names) is None
        return list(example.keys()) if is_keyed else None

    def _in_order(self, result: Any) -> Any:
        """A dict with the keys of `like`, put in their order; all else as it is."""
        keys = self._keys
        if keys and isinstance(result, Mapping) and result.keys() == {*keys} and [*result] != keys:
            return {key: result[key] for key in keys}
        return result

    def values_in(self, held: Any) -> tuple[Any, ...]:
        """The values of the variables in a plain state. Raises `ModelError` if it is none."""
        return self._unrounded(self._values(held))

    def _values(self, result: Any) -> tuple[Any, ...]:
        """One value for each variable, from what the step gave. They may lie outside the space."""
        names = self.space.names
        if isinstance(result, Deferred):
            result = np.asarray(result)
        if isinstance(result, np.ndarray) and result.dtype != object and result.size == len(names):
            return tuple(result.ravel().tolist())
        if type(result) is list and len(result) == len(names) and {*map(type, result)} <= _PYTHONS:
            return tuple(result)
        # The values of a lone variable may be tuples, which must not be taken apart.
        if len(names) == 1 and isinstance(result, tuple) and not has_stand_in(result):
            with suppress(TypeError):  # it holds something that has no hash
                if result in self.space.rank_by_value[0]:
                    return (result,)
        is_unnamed = hasattr(result, "keys") and by_name(result, names) is None
        # A dict with other keys than those of `like` may well hold statistics.
        if is_unnamed and isinstance(result, Mapping) and result.keys() != {*(self._keys or ())}:
            raise self._no_state(result)
        result = self._in_order(result)
        is_reordered = is_unnamed and self._keys and [*result.keys()] != self._keys
        if is_reordered or has_fields_out_of_order(result, self._keys or names):
            give_up(
                "the labels of the new state are in another order than those of `like` or the "
                "target, so it could be read by label or by position; pass `decode`"
            )
        values = flat_values(result, names)
        if has_stand_in(values):
            give_up("the new state holds a continuous or symbolic number", NeedsRealFloat)
        if len(values) != len(names) or not all(isinstance(v, Hashable) for v in values):
            raise self._no_state(result)
        return tuple(values)

    def _code(self, values: tuple[Any, ...]) -> Hashable:
        """The code of the state with these values, or `Outside`."""
        with_ranks = list(zip(values, self.space.rank_by_value))
        for i, (value, ranks) in enumerate(with_ranks):
            if value not in ranks:
                self._refuse_near_miss(value, i)
                return Outside(tuple(map(abridged, values)), i)
        return self.space.pack(ranks[value] for value, ranks in with_ranks)

    def _refuse_near_miss(self, value: Any, variable: int) -> None:
        """Give up on a value that is off only by rounding or by its type, which refutes nothing.

        The tolerances are a few last places of a float32, and what cancellation in float64 leaves
        of 0. An object that is neither a number nor a label shows that the result was misread.
        """
        for allowed in self.space.values[variable]:
            are_numbers = isinstance(value, float) and hasattr(allowed, "__float__")
            if in_full(allowed) == in_full(value) or (
                are_numbers and isclose(value, allowed, rel_tol=1e-6, abs_tol=1e-12)
            ):
                give_up(
                    f"the step gave {self.space.names[variable]} the value "
                    f"{abridged(value, repr)}, which is not quite {allowed!r}; "
                    "round or convert it in `decode`"
                )
        if not isinstance(value, str | tuple | None) and not hasattr(value, "__float__"):
            raise self._no_state(value)
