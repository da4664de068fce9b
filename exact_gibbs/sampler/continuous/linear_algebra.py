"""`numpy.linalg` and `scipy.linalg` on small matrices that hold stand-ins.

Each function reads just the entries that the real one reads. So a wrong triangle is wrong here too.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from exact_gibbs.algebra.terms.graph import Term, cholesky, term
from exact_gibbs.sampler.continuous.numbers import Traced, as_array, term_of, tracing
from exact_gibbs.sampler.continuous.run import TracingRun
from exact_gibbs.sampler.proxies.arrays import settle
from exact_gibbs.sampler.proxies.standins import has_stand_in
from exact_gibbs.sampler.run import current, give_up

LARGEST_MATRIX = 12
"""Rows. The entries of an inverse are ratios of polynomials of about that degree."""


def _cells(matrix: Any) -> Any:
    return np.array(matrix, dtype=object)


def _terms(matrix: Any) -> list[list[Term]]:
    cells = _cells(matrix)
    if cells.ndim != 2 or cells.shape[0] != cells.shape[1]:
        give_up("a stack of matrices, or one that is not square, cannot be followed")
    if len(cells) > LARGEST_MATRIX:
        give_up(f"a matrix with unknown entries may have at most {LARGEST_MATRIX} rows")
    return [list(map(term_of, row)) for row in cells]


def inverse(matrix: Any) -> Any:
    """Exact even if only the other side of a system holds stand-ins."""
    rows = _terms(matrix)
    entries = [entry for row in rows for entry in row]
    cells = [Traced(term("inverse", *entries, value=k)) for k in range(len(entries))]
    return as_array(cells).reshape(len(rows), -1)


def determinant(matrix: Any) -> Any:
    return Traced(term("det", *(entry for row in _terms(matrix) for entry in row)))


def lower_factor(matrix: Any) -> Any:
    """Cholesky's, from the lower triangle."""
    if not has_stand_in(matrix) and not isinstance(current(), TracingRun):
        return np.linalg.cholesky(np.asarray(settle(_cells(matrix)), dtype=float))
    factor, pivots = cholesky(_terms(matrix))
    for pivot in pivots:
        tracing().need(pivot, "positive", "a pivot of the Cholesky factor")
    return as_array([list(map(Traced, row)) for row in factor])


def require_symmetric(matrix: Any, what: str) -> None:
    if has_stand_in(matrix):
        rows = _terms(matrix)
        for i, j in zip(*np.tril_indices(len(rows), -1)):
            tracing().need(rows[i][j] - rows[j][i], "zero", f"the asymmetry of {what}")
    elif not np.allclose(cells := settle(_cells(matrix)), cells.T, 0, 1e-9 * np.abs(cells).max()):
        give_up(f"{what} is not symmetric")


def _triangle(matrix: Any, lower: bool) -> Any:
    return (np.tril if lower else np.triu)(_cells(matrix))


def _solve(a: Any, b: Any, lower: bool = False, *, assume_a: Any = None, **options: Any) -> Any:
    """SciPy reads one triangle of a matrix that is said to be symmetric."""
    if options.get("transposed") or assume_a not in (None, "gen", "general", "sym", "pos"):
        give_up("this form of `solve` cannot be followed")
    if assume_a in ("sym", "pos"):
        half = _triangle(a, lower)
        a = np.where(np.eye(len(half), dtype=bool), half, half + half.T)
    if assume_a == "pos":
        lower_factor(a)
    return inverse(a) @ _cells(b)


def _solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False, **_: Any
) -> Any:
    half = _triangle(a, lower)
    if unit_diagonal:
        np.fill_diagonal(half, 1)
    return inverse(half if trans in (0, "N") else half.T) @ _cells(b)


def _scipy_cholesky(a: Any, lower: bool = False, **_: Any) -> Any:
    return lower_factor(a) if lower else lower_factor(_cells(a).T).T


def _cho_factor(a: Any, lower: bool = False, **_: Any) -> Any:
    """The other triangle keeps the entries of the matrix."""
    inside = _triangle(np.ones(np.shape(a)), lower).astype(bool)
    return as_array(np.where(inside, _scipy_cholesky(a, lower), _cells(a))), lower


def _cho_solve(c_and_lower: Any, b: Any, **_: Any) -> Any:
    half = _triangle(*c_and_lower)
    return inverse(half @ half.T if c_and_lower[1] else half.T @ half) @ _cells(b)


def _slogdet(a: Any) -> Any:
    value = determinant(a)
    tracing().need(value.term, "positive", "the determinant")
    return 1.0, value.log()


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and (ord != 2 or np.ndim(x) > 1):
        give_up("only the Euclidean norm can be followed")
    return np.sqrt((as_array(x) ** 2).sum(axis, keepdims=keepdims))


RULES: dict[str, Callable[..., Any]] = {
    "numpy.linalg.inv": lambda a: inverse(a),
    "numpy.linalg.pinv": lambda a: inverse(a),  # a singular matrix is undecided
    "numpy.linalg.solve": _solve,
    "numpy.linalg.cholesky": lambda a, upper=False: _scipy_cholesky(a, not upper),
    "numpy.linalg.det": lambda a: determinant(a),
    "numpy.linalg.slogdet": _slogdet,
    "numpy.linalg.norm": _norm,
    "scipy.linalg.inv": lambda a, overwrite_a=False, check_finite=True: inverse(a),
    "scipy.linalg.solve": _solve,
    "scipy.linalg.solve_triangular": _solve_triangular,
    "scipy.linalg.cholesky": _scipy_cholesky,
    "scipy.linalg.cho_factor": _cho_factor,
    "scipy.linalg.cho_solve": _cho_solve,
    "scipy.linalg.det": lambda a, overwrite_a=False, check_finite=True: determinant(a),
    "scipy.linalg.norm": _norm,
}
"""By its dotted name, what each function does if an argument holds a stand-in."""
