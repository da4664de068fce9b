"""Whether a log-density is a real number at almost every state, so that the density is positive.

Normal forms take that for granted: their logarithm is that of the modulus, and their roots are
real. A formula such as log(max(x·y, 0)) would pass for a density on the whole plane, though it has
mass in two quadrants only, and a Gibbs sampler never leaves either.
"""

from flint import ctx

from exact_gibbs.algebra.terms.evaluation import somewhere
from exact_gibbs.algebra.terms.graph import Term, condition_of, subterms
from exact_gibbs.algebra.terms.intervals import Intervals, intervals_in
from exact_gibbs.algebra.terms.normal_form import Algebra
from exact_gibbs.errors import UndecidedError
from exact_gibbs.targets.continuous.densities import Densities, contexts
from exact_gibbs.text.digits import abridged

_BITS = 256


def require_positive(densities: Densities) -> None:
    """Raises `UndecidedError` unless that is proved, wherever the finite variables have weight.

    A part without variables needs no proof, since the target's domain keeps it defined.
    """
    target, algebra = densities.target, densities.algebra
    intervals = intervals_in(algebra)
    for node in subterms(filter(None, map(target.log_density_term, contexts(target.space)))):
        if node.inputs.isdisjoint(target.space.names) or (need := condition_of(node)) is None:
            continue
        argument, relation = need
        if not _is_shown(algebra, intervals, argument, relation):
            raise UndecidedError(
                "the log-density may be undefined or −∞ on part of the ranges, since "
                f"{abridged(algebra.expr(algebra.of(argument)))} is not shown to be {relation}; "
                "transform the variables so that the density is positive on all of their ranges"
            )


def _is_shown(algebra: Algebra, intervals: Intervals, argument: Term, relation: str) -> bool:
    """By the way in which the argument was computed, or else by its normal form."""
    low, _ = intervals.of(argument)
    if low > 0:
        return True
    form = algebra.of(argument)
    has_sign = relation == "not zero" or low == 0 or algebra.signs.is_never_negative(form)
    if not has_sign or relation == "not negative":
        return has_sign
    with ctx.workprec(_BITS):  # a form may be 0 in disguise, so one value must show that it is not
        return not algebra.signs.may_vanish(form) and bool(abs(somewhere(algebra, form)) > 0)
