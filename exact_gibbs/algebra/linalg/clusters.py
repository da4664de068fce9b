"""The eigenvalues of a small real matrix of balls, in clusters, each with its spectral projection.

Balls cannot show that an eigenvalue is repeated, as symmetry often makes it. What they can enclose
is the mean λ of all the eigenvalues in a disc, and the projection P that belongs to them together.

Theorem. Let A = D + F with D diagonal, and let a circle of radius ρ keep the distance d > ‖F‖ from
every entry of D. Then it holds as many eigenvalues of A as of D. On it the two resolvents differ by
at most ‖F‖/(d·(d − ‖F‖)), so the two projections differ by at most ρ times that.

With N = (A − λ)P we have AⁿP = (λ + N)ⁿP. So ‖AⁿP − λⁿP‖ ≤ ‖P‖·((|λ| + ‖N‖)ⁿ − |λ|ⁿ).
"""

from typing import NamedTuple

from flint import acb, arb

from exact_gibbs.algebra.linalg.dominant import Diagonalised


class Disc(NamedTuple):
    """It names the same eigenvalues at every precision. Its three numbers are exact.

    Either its centre is real, or it does not meet the real axis.
    """

    real: arb
    imag: arb
    radius: arb


class Cluster(NamedTuple):
    """The eigenvalues in a disc. Matrices are in the basis that nearly diagonalises."""

    members: list[int]
    """The places of the entries of D in the disc."""
    mean: acb
    drift: arb
    """A bound on ‖N‖, and so on how far an eigenvalue is from the mean. It is 0 for one alone."""
    error: arb
    """A bound on the distance of P from the projection on the members' coordinates."""
    is_real: bool


def discs(diagonal: Diagonalised) -> list[Disc]:
    """Discs around the groups of values that are too close to part at this precision.

    Of two that mirror each other, only the upper one is given. Nothing here is proved.
    """
    near, result = diagonal.off_diagonal.sqrt(), []
    waiting = sorted(diagonal.values, key=lambda value: -abs(value).mid())
    while waiting:
        centre = waiting[0]
        waiting = [value for value in waiting[1:] if abs(value - centre) > near]
        distances = [abs(value - centre) for value in diagonal.values]
        room = min([arb(1), *(distance.mid() for distance in distances if distance > near)])
        if not abs(centre.imag) > near / 2:
            result.append(Disc(centre.real, arb(0), (room / 3).mid()))
        elif centre.imag > 0:
            result.append(Disc(centre.real, centre.imag, (min(room, centre.imag) / 3).mid()))
    return result


def clusters(diagonal: Diagonalised, around: list[Disc]) -> list[Cluster] | None:
    """One for each disc; None unless they and their mirror images hold each eigenvalue once."""
    result = []
    for disc in around:
        if (cluster := _cluster(diagonal, disc)) is None:
            return None
        result.append(cluster)
    members = [place for cluster in result for place in cluster.members]
    # A real disc holds the conjugates of its own eigenvalues, so no mirror image shares one.
    count = sum(len(cluster.members) * (1 if cluster.is_real else 2) for cluster in result)
    return result if len(set(members)) == len(members) and count == len(diagonal.values) else None


def _cluster(diagonal: Diagonalised, disc: Disc) -> Cluster | None:
    """By the module's theorem; None if an entry of D is too near the circle."""
    values, off_diagonal, centre = diagonal.values, diagonal.off_diagonal, acb(disc.real, disc.imag)
    beyond = [abs(value - centre) - disc.radius for value in values]
    members = [place for place, excess in enumerate(beyond) if excess < 0]
    distance = min(excess.abs_lower() for excess in beyond)
    if not (members and distance > 2 * off_diagonal):
        return None
    error = (disc.radius * off_diagonal / (distance * (distance - off_diagonal))).upper()
    # The sum of the eigenvalues is the trace of AP, which is the integral of z times the resolvent.
    spread = len(values) * (abs(centre) + disc.radius) * error
    if len(members) == 1:
        spread = off_diagonal  # by Bauer and Fike's theorem, which is the tighter
    is_real, blur = disc.imag.is_zero(), spread * arb(0, 1)
    mean = sum(values[place] for place in members) / len(members) + acb(blur, blur)
    mean = acb(mean.real) if is_real else mean
    if len(members) == 1:
        return Cluster(members, mean, arb(0), error, is_real)
    offsets = [(value - mean).abs_upper() for value in values]
    drift = max(offsets[place] for place in members) + off_diagonal
    drift += (max(offsets) + off_diagonal) * error
    return Cluster(members, mean, drift.upper(), error, is_real)
