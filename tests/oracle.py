"""Brute force over `Fraction`, straight from the definitions. It shares no code with the package.

Weights are a dict over the whole space, and a kernel is a dict of rows over the whole space.
"""

from collections import Counter
from fractions import Fraction
from itertools import product
from math import gcd, prod

import numpy as np
from hypothesis import strategies as st


def fraction(value):
    return Fraction(int(value.p), int(value.q))


def changed(state, block, values):
    new = dict(zip(block, values))
    return tuple(new.get(i, value) for i, value in enumerate(state))


def block_values(weights, block):
    return sorted({tuple(state[i] for i in block) for state in weights})


def gibbs(weights, block, given=None):
    kernel = {}
    for x in weights:
        known = [i for i in range(len(x)) if i not in block] if given is None else given
        shares = dict.fromkeys(block_values(weights, block), Fraction(0))
        for y, weight in weights.items():
            if all(x[i] == y[i] for i in known):
                shares[tuple(y[i] for i in block)] += weight
        total = sum(shares.values())
        row = {changed(x, block, v): share / total for v, share in shares.items() if share}
        kernel[x] = row or {x: Fraction(1)}
    return kernel


def metropolis(weights, block, barker=False):
    kernel = {}
    for x in weights:
        others = [y for v in block_values(weights, block) if (y := changed(x, block, v)) != x]
        row = {}
        for y in others:
            if weights[y]:
                share = Fraction(weights[y], weights[x] + weights[y] * barker or weights[y])
                row[y] = min(share, Fraction(1)) / len(others)
        if stay := 1 - sum(row.values()):
            row[x] = Fraction(stay)
        kernel[x] = row
    return kernel


def push(law, kernel):
    result = {}
    for x, mass in law.items():
        for y, p in kernel[x].items():
            if mass:
                result[y] = result.get(y, 0) + mass * p
    return result


def sweep(kernels):
    rows = {x: {x: Fraction(1)} for x in kernels[0]}
    for kernel in kernels:
        rows = {x: push(row, kernel) for x, row in rows.items()}
    return rows


def mixture(kernels, shares):
    return {
        x: push(dict(enumerate(shares)), {j: kernel[x] for j, kernel in enumerate(kernels)})
        for x in kernels[0]
    }


def normalised(weights):
    total = sum(weights.values())
    return {x: Fraction(weight, total) for x, weight in weights.items() if weight}


def is_invariant(kernel, weights):
    return push(normalised(weights), kernel) == normalised(weights)


def is_reversible(kernel, weights):
    return all(
        weights[x] * p == weights[y] * kernel[y].get(x, 0)
        for x in kernel
        for y, p in kernel[x].items()
    )


def reachable(kernel, sources):
    seen, pending = set(sources), list(sources)
    while pending:
        new = kernel[pending.pop()].keys() - seen
        seen |= new
        pending += new
    return seen


def closed_classes(kernel, sources):
    reach = {x: frozenset(reachable(kernel, [x])) for x in reachable(kernel, sources)}
    return {own for x, own in reach.items() if all(x in reach[y] for y in own)}


def period(kernel, state):
    found, now = 0, {state}
    for steps in range(1, 3 * len(kernel) + 1):
        now = {y for x in now for y in kernel[x]}
        found = gcd(found, steps) if state in now else found
        if found == 1:
            break
    return found


def is_ergodic(kernel, weights):
    support = frozenset(normalised(weights))
    return closed_classes(kernel, support) == {support} and period(kernel, min(support)) == 1


def means(kernel, observable, start, count):
    law, values = {start: Fraction(1)}, []
    for _ in range(count):
        values.append(sum(mass * observable(x) for x, mass in law.items()))
        law = push(law, kernel)
    return values


@st.composite
def tables(draw, most=3, zeros=True):
    """(variables, weights) on a small space with mixed sizes."""
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=most))
    entries = st.sampled_from([0, 0, 1, 2, 3, 7] if zeros else [1, 2, 3, 7])
    values = draw(st.lists(entries, min_size=prod(sizes), max_size=prod(sizes)).filter(any))
    variables = {f"v{i}": list(range(size)) for i, size in enumerate(sizes)}
    return variables, dict(zip(product(*variables.values()), values))


class Coins:
    """A generator whose `integers(2)` gives these tosses, and then raises `EOFError`."""

    def __init__(self, tosses):
        self.tosses = iter(tosses)

    def integers(self, _):
        if (toss := next(self.tosses, None)) is None:
            raise EOFError
        return toss


def tossed_row(step, build, state, most_paths=400):
    """The row of a state, from every sequence of coin tosses; None if there are too many."""
    row, pending = Counter(), [()]
    for _ in range(most_paths):
        if not pending:
            return row
        tosses, argument = pending.pop(), build(state)
        try:
            result = step(argument, Coins(tosses))
        except EOFError:
            pending += [(*tosses, 0), (*tosses, 1)]
        else:
            new = np.ravel(argument if result is None else result).tolist()
            row[tuple(new)] += Fraction(1, 2 ** len(tosses))
    return None
