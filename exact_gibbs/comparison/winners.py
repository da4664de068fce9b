"""Who wins where: the exact ranking, with the ties of rounding, among kernels that are correct.

The line of the one parameter is cut into cells, open intervals and single points, on each of which
the same kernels lead. Without a parameter there is one cell. Entrants go by their places in a list.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import sympy as sp

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.assumptions.sign_intervals import LINE, Cell, touch
from exact_gibbs.algebra.roots.crossings import Leaders
from exact_gibbs.algebra.roots.piecewise_radius import ranking, split
from exact_gibbs.algebra.scalars.conversion import Point
from exact_gibbs.comparison.figures import Entrant
from exact_gibbs.comparison.leaders import leaders
from exact_gibbs.comparison.measures import Measure
from exact_gibbs.comparison.ties import TO_ROUNDING, relative_error, tied_with
from exact_gibbs.kernels.kernel import Fixing

_SAMPLES = 3  # values in an interval; one alone might lie just where two figures cross


def only_parameter(domain: Domain) -> sp.Symbol | None:
    """The parameter along which there are regions; None if there is none, or more than one."""
    return next(iter(domain.symbols.values())) if len(domain.symbols) == 1 else None


def winners(entrants: Sequence[Entrant], measure: Measure, side: int = 1) -> Leaders:
    """On each cell of the parameter, the best (side 1) or worst (side −1) entrants at equal cost.

    The set is empty where none is correct. Raises `UndecidedError` or `TooLargeError` if the cells
    are not found.
    """
    if not entrants[0].domain.symbols:
        return [(LINE, leaders(entrants, measure, side))]
    profiles, costs = zip(*(measure.at_cost(entrant.profile, entrant.cost) for entrant in entrants))
    name = profiles[0].name
    barred_values = [point[name] for entrant in entrants for point in entrant.barred_at]

    def barred(cell: Cell) -> set[int]:
        """The entrants that are not correct there."""
        return {
            i
            for i, entrant in enumerate(entrants)
            if cell.is_point and any(cell.holds(point[name]) for point in entrant.barred_at)
        }

    cells = [
        (part, leading)
        for cell, leading in ranking(profiles, costs, side)
        for part in split([cell], barred_values)
    ]
    if len(entrants) > 1 and any(relative_error(entrant.kernel) for entrant in entrants):
        tied = [
            # No ties are sought at a point where some entrant is not correct.
            leading if barred(cell) else leading | _tied_on(cell, leading, entrants, measure, side)
            for cell, leading in cells
        ]
        cells = list(_with_ends(cells, tied))
    return [(cell, leading - barred(cell)) for cell, leading in cells]


def rounding_notes(cells: Leaders, entrants: Sequence[Entrant]) -> list[str]:
    """What a ranking must say if a kernel with rounded numbers is part of a tie."""
    tied = (i for _, leading in cells if len(leading) > 1 for i in leading)
    return [TO_ROUNDING] if any(relative_error(entrants[i].kernel) for i in tied) else []


def tied_at(
    point: Point, leader: int, entrants: Sequence[Entrant], measure: Measure, side: int = 1
) -> frozenset[int]:
    """Those that tie with a leader, to rounding, at values of all the parameters."""
    fixing = Fixing(point)
    fixed = [entrant.at(measure, fixing) for entrant in entrants]
    return tied_with(leader, fixed, measure.at(fixing, entrants[leader].kernel), side)


def _tied_on(
    cell: Cell, leading: frozenset[int], entrants: Sequence[Entrant], measure: Measure, side: int
) -> frozenset[int]:
    """Those that tie with a leader, to rounding, at each of a few rational values in the cell."""
    name = entrants[0].profile.name
    values = [
        value for value in islice(dict.fromkeys(cell.samples()), _SAMPLES) if value.is_Rational
    ]
    points: list[Point] = [{name: value} for value in values]
    # The leaders have equal figures, so the one with the coarsest rounding ties with the most.
    leader = max(sorted(leading), key=lambda i: relative_error(entrants[i].kernel))
    tied = [tied_at(point, leader, entrants, measure, side) for point in points]
    return frozenset.intersection(*tied) if tied else frozenset()


def _with_ends(
    cells: Leaders, tied: Sequence[frozenset[int]]
) -> Iterator[tuple[Cell, frozenset[int]]]:
    """A tie on an interval holds at its end too, if those who lead on it still lead there.

    That reaches ends which are irrational, and so were not sampled.
    """
    for i, (cell, leading) in enumerate(cells):
        best = tied[i]
        if cell.is_point:
            if i > 0 and cells[i - 1][1] <= leading and touch(cells[i - 1][0], cell):
                best |= tied[i - 1]
            if i + 1 < len(cells) and cells[i + 1][1] <= leading and touch(cell, cells[i + 1][0]):
                best |= tied[i + 1]
        yield cell, best
