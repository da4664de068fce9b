"""The rounding in floats that were computed from large log-weights, before the step ran.

The relative error of exp(ℓ) is the absolute error of ℓ, which is a few of its last places. The
target shows how large ℓ is, unless it leaves out a constant. The probabilities show it too: floats
near 10¹⁰ are multiples of 2⁻¹⁹, and so is the log-ratio of two probabilities made from them.
"""

import numpy as np
from flint import fmpq

from exact_gibbs.algebra.linalg.numerical import to_floats
from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.numbers import ROUNDING, ZERO
from exact_gibbs.algebra.scalars.vectors import Array
from exact_gibbs.kernels.code import Code
from exact_gibbs.kernels.explicit import Explicit

_LAST_PLACES = 4  # by which the sum that makes a log-weight may be off
_LARGEST_ERROR = 1 / 16  # more would excuse gross faults

_FINEST_PLACE = 2.0**-23  # of a float64 near 10⁹; the least allowance for a table covers finer ones
_COARSEST_PLACE = 2.0**-8  # a log-ratio with no finer bit, such as 3/8, is taken to be exact
_LOG_ERROR = 1e-14  # of a log-ratio of float64s; by chance, one in 10⁷ is this near a multiple
_COMPARED = 64  # probabilities; among the ratios of many more, one would fit by chance

_LARGE_FLOAT32 = np.float32(128)  # from here, its last place stands out from the error below
_NARROW_LOG_ERROR = 4e-7  # of a log-ratio of float32s: a few last places of 1


def error_of_tables(update: Explicit, code: Code) -> fmpq:
    """The relative error that tables may have put into an update without parameters."""
    if not code.table_rounding:
        return ZERO
    tables = (factor.potential.table.values for factor in update.base.factors)
    log_weight = np.nansum([max(abs(float(enclose(w).log())) for w in table) for table in tables])
    rows, columns, values = entries = update.chain.operator.entries()
    probabilities = to_floats(values.scalars())
    width = next(bits for bits in (16, 32, 64) if code.table_rounding > ROUNDING[bits])
    if width == 64 and log_weight >= _LARGE_FLOAT32:
        # A float32 table that was widened and normalised again keeps no trace but in its ratios.
        mirror = entries.find(columns, rows, len(update.chain))
        place = float(np.spacing(_LARGE_FLOAT32))
        if mirror is not None:
            _, misses = _log_ratios(probabilities, probabilities[mirror], place)
            width = 64 if np.any(misses > _NARROW_LOG_ERROR) else 32
    precision = float(np.finfo(f"float{width}").eps)
    last_place = max(precision * log_weight, _last_place_in_ratios(probabilities))
    error = min(_LAST_PLACES * last_place, _LARGEST_ERROR)
    return max(code.table_rounding, fmpq(*error.as_integer_ratio()))


def _last_place_in_ratios(probabilities: Array) -> float:
    """The last place of large float64 log-weights behind some of these; 0 if none shows."""
    likeliest = np.unique(probabilities)[-_COMPARED:]
    multiples, misses = _log_ratios(likeliest[:, None], likeliest, _FINEST_PLACE)
    bits = int(np.bitwise_or.reduce(multiples[misses < _LOG_ERROR].astype(np.int64)))
    last_place = (bits & -bits) * _FINEST_PLACE  # the lowest bit that any of them has
    return last_place if last_place <= _COARSEST_PLACE else 0.0


def _log_ratios(first: Array, second: Array, place: float) -> tuple[Array, Array]:
    """log(first/second) in whole multiples of `place`, and how far off that is: NaN at a zero."""
    with np.errstate(all="ignore"):
        logs = np.log(first / second)
        multiples = np.rint(logs / place)
        return multiples, np.abs(logs - multiples * place)
