"""Arithmetic on vectors that takes each distinct entry once."""

import numpy as np
from flint import fmpq
from hypothesis import given
from hypothesis import strategies as st

from exact_gibbs.algebra.scalars.conversion import exact
from exact_gibbs.algebra.scalars.vectors import Table, formula_products, objects

FORMULAS = [*map(exact, ["a", "a", "1 - a", "exp(b)", "exp(b/2)", "a/(1 + b)"]), fmpq(2, 3), 7]
formulas = st.sampled_from(FORMULAS)


@given(st.lists(st.tuples(formulas, formulas)))
def test_products_of_repeated_formulas(pairs):
    first, second = (objects(pair[side] for pair in pairs) for side in (0, 1))
    assert formula_products(first, second).tolist() == [a * b for a, b in pairs]


def test_machine_integers_are_not_taken_for_one_object():
    numbers = np.arange(1000, 1100)
    products = formula_products(numbers, objects([FORMULAS[0]] * len(numbers)))
    assert products.tolist() == [k * FORMULAS[0] for k in numbers.tolist()]


def test_a_table_merges_equal_entries_whether_or_not_they_are_one_object():
    a, same, other = FORMULAS[:3]
    table = Table.of([a, other, a, same, other])
    assert (table.values, table.which.tolist()) == ([a, other], [0, 1, 0, 0, 1])
