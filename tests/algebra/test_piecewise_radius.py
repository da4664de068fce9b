"""The largest root of several polynomials, along one parameter."""

import pytest

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.roots.piecewise_radius import Profile
from exact_gibbs.algebra.scalars.conversion import exact
from exact_gibbs.algebra.scalars.polynomials import polynomial


@pytest.mark.parametrize("step", [1, -1])
def test_denominators_of_different_fields_are_told_apart(step):
    values = [exact("1/(exp(t) - 2)"), exact("1/(exp(2*t) - 2)")][::step]
    profile = Profile([polynomial([-value, 1]) for value in values], Domain().knowing(values))
    assert profile._poles == [1 / value for value in values]
