"""What is asked of a worker, and what it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal

from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.region import Constraint
from exact_gibbs.algebra.scalars.balls import bounds
from exact_gibbs.algebra.scalars.numbers import ZERO
from exact_gibbs.algebra.scalars.parser import SIGNS
from exact_gibbs.algebra.scalars.rational_functions import Scalar
from exact_gibbs.kernels.code import GridError
from exact_gibbs.sampler.calling.caller import Caller
from exact_gibbs.sampler.calling.state_types import StateType
from exact_gibbs.sampler.run import Habit
from exact_gibbs.targets.space import State


@dataclass(frozen=True)
class RunPlan:
    """All that a worker needs to find rows."""

    caller: Caller
    values: Mapping[str, Scalar]
    """The parameters that the step gets as exact numbers."""
    domain: Domain
    max_paths: int
    floats: dict[str, float] = field(default_factory=dict)
    """The parameters that the step gets as plain floats."""
    integers: frozenset[str] = frozenset()
    """The parameters whose symbols are declared to be integers."""
    patches_floats: bool = False
    """Whether the step needs the slower ways: wide patches, and no deferred comparisons."""
    was_checked_in_floats: bool = False
    """Whether the step's formulas were checked in floats already, at other parameter values."""
    is_audited: bool = False
    """Whether the step has been replayed already, and was found to have no leaks or memory."""
    is_on_grid: bool = False
    """Whether a uniform takes the values of a real generator, instead of any in (0, 1)."""

    def number(self, name: str, value: float) -> float:
        """The value of a parameter, in the type that a real run would give it."""
        return round(value) if name in self.integers else value

    def in_floats(self) -> "RunPlan":
        """With floats for the parameters, as in a real run. None of them may be free."""
        floats = {
            name: self.number(name, float(Fraction(str(bounds(value)[0]))))  # the nearest float
            for name, value in self.values.items()
        }
        return replace(self, values={}, floats={**self.floats, **floats}, is_audited=True)


@dataclass(frozen=True)
class Failure:
    """Why there is no kernel."""

    kind: Literal["undecided", "outside", "crash"]
    state: State
    reason: str
    returned: tuple[str, ...] = ()
    error: BaseException | None = None


@dataclass
class Findings:
    """Rows, by state and by the code of the next, and what qualifies them."""

    rows: dict[State, dict[Any, Scalar]] = field(default_factory=dict)
    critical: dict[Any, Scalar] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    habits: set[Habit] = field(default_factory=set)
    returned_types: dict[str, StateType] = field(default_factory=dict)
    """By name, the types of the new state, where they are not that of the old one."""
    written: set[str] = field(default_factory=set)
    """The names of the variables and attributes that the step was seen to change."""
    named: set[str] = field(default_factory=set)
    """The names in the code that the step was seen to run."""
    unit: fmpq = ZERO
    """The rounding of one threshold."""
    spread: int = 1
    """How many such errors may add up in one probability."""
    missing: fmpq = ZERO
    """The largest mass, in one row, of paths that gave no state."""
    grid_error: GridError = field(default_factory=GridError)
    failure: Failure | None = None

    def add(self, other: "Findings") -> None:
        self.rows |= other.rows
        self.critical |= other.critical
        self.notes |= other.notes
        self.habits |= other.habits
        self.written |= other.written
        self.named |= other.named
        self.returned_types |= other.returned_types
        self.unit, self.spread = max(self.unit, other.unit), max(self.spread, other.spread)
        self.missing, self.failure = max(self.missing, other.missing), self.failure or other.failure
        self.grid_error = self.grid_error.covering(other.grid_error)

    @property
    def rounding(self) -> fmpq:
        return self.unit * self.spread + self.missing

    def exceeds_rounding(self, mass: Scalar, domain: Domain) -> bool:
        """Whether a probability is, for some admissible values, more than rounding explains."""
        generic = [Constraint(edge, SIGNS["!="]) for edge in self.critical.values()]
        return domain.example(Constraint(mass - self.rounding, SIGNS[">"]), *generic) is not None
