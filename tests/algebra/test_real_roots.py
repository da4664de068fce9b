"""Real roots, on both sides of the degree at which the method changes."""

import pytest
import sympy as sp
from flint import ctx, fmpq_poly

from exact_gibbs.algebra.scalars.balls import enclose
from exact_gibbs.algebra.scalars.real_roots import real_roots

X = fmpq_poly([0, 1])


@pytest.mark.parametrize("poly", [3 * X - 1, 1 - 2 * X**2, X**2 + 1, X**5 - 4 * X + 2, 2 - X**18])
def test_they_are_sympys(poly):
    expected = sp.Poly([int(c) for c in reversed(poly.coeffs())], sp.Symbol("x")).real_roots()
    assert list(map(float, real_roots(poly))) == pytest.approx(list(map(float, expected)))


def test_two_roots_that_agree_beyond_the_working_precision():
    """Mignotte's polynomial has two roots within 10⁻⁶⁰ of 10⁻⁶."""
    with ctx.workprec(64):
        balls = list(map(enclose, real_roots(X**20 - 2 * (10**6 * X - 1) ** 2)))
        assert len(balls) == 4 and balls[0] < balls[1] < balls[2] < balls[3]
        assert abs(balls[1] * 10**6 - 1) < 1e-15
