"""Claim: a recurrence and a formula for a(n) = μKⁿf, the mean of f after n steps from the law μ.

Theorem. (1) If a monic polynomial p of degree D has p(K)f = 0 or μp(K) = 0, or if K has D rows,
then a satisfies a linear recurrence of order D. (2) Two sequences with recurrences of orders D and
d that agree on D + d consecutive terms agree from there on.

Proof. (1) μKⁿp(K)f = 0 for every n, and the Cayley–Hamilton theorem gives such a p of degree D.
(2) Their difference satisfies the product of the two recurrences, which has order D + d, and it
starts with that many zeros.

The checker establishes (1) by the reason that the claim gives in `because`. It then uses (2) twice:
to compare the means with the stated recurrence, and to compare that with the formula. The formula
is a sum of modes mʲ·s(m), with m = n − valid_from, where s has a recurrence of some order k. Such a
mode has a recurrence of order (j + 1)k, and orders add over a sum.

A recurrence is a list c with a(n + d) = c[0]·a(n) + ⋯ + c[d − 1]·a(n + d − 1). With the local
method, μ, K and f are replaced by those of local_terms.py, which give the same sequence.
"""

from collections.abc import Sequence

from ..arithmetic import ONE, ZERO, Number, Vector, add_to, agree, equal, normalised, product, total
from ..graph import reach
from ..kernels import Kernel
from ..limits import expect, require, spend
from ..model import Model, Record
from ..schema import MODE, fields
from ..wording import listing, quote, show

ROOTSUM = """\
Here rootsum([c0, ..., c(d-1)], [q0, q1, ...], m) is the sum of the residues of q(z)*z**m/p(z)
   for p(z) = z**d - c0 - c1*z - ...; at a simple root z of p, that is q(z)*z**m/p'(z)."""


def check(model: Model, claim: Record) -> str:
    numbers, order, initial = model.scope.numbers, len(claim.recurrence), claim.initial
    fits = len(claim.first) == order and 0 <= claim.valid_from <= order
    complaint = "the terms do not fit the recurrence, or a parameter is called n"
    expect(fits and "n" not in model.scope.parameters, complaint)
    summands, is_drawn = model.tables(claim.observable, signed=True), isinstance(initial, str)
    if claim.method == "local":
        from ..local_terms import on_terms

        expect(not is_drawn, "local terms need a state to start from")
        law, matrix, f = on_terms(model, claim.kernel, model.state(initial), summands)
    else:
        law = normalised(model.target(initial).weights) if is_drawn else {model.state(initial): ONE}
        require(law, "the start has no weight")
        matrix = claim.kernel
        f = {x: total(summand.at(x) for summand in summands) for x in reach(matrix, law)}
    means = first_means(law, matrix, f, claim.because, numbers(claim.vector_recurrence), order)

    modes = [fields(item, MODE) for item in claim.formula]
    expect(all(j >= 0 and len(c) == len(q) > 0 for j, c, q in modes), "a mode is out of shape")
    count = order + sum((j + 1) * len(c) for j, c, _ in modes)  # of terms that prove the formula
    length = max(len(means), claim.valid_from + count)
    stated = extended(numbers(claim.first), numbers(claim.recurrence), length)
    require(all(map(equal, stated, means)), "the recurrence or a first term is wrong")
    values = [mode_values(j, numbers(c), numbers(q), count) for j, c, q in modes]
    for m, term in enumerate(stated[claim.valid_from :][:count]):
        require(equal(total(mode[m] for mode in values), term), "the formula is wrong")

    origin = f"a draw from {quote(initial)}" if is_drawn else show(initial)
    a = ["a(n)", *(f"a(n + {i + 1})" for i in range(order))]
    right = listing([f"({c})*{term}" for c, term in zip(claim.recurrence, a) if c != "0"], " + ")
    first = listing([f"a({n}) = {text}" for n, text in enumerate(claim.first)])
    steps = f"(n - {claim.valid_from})" if claim.valid_from else "n"
    formula = " + ".join(show_mode(j, c, q, steps) for j, c, q in modes)
    lines = [
        f"Let a(n) be the mean of f after n steps of {claim.kernel.name} from {origin},",
        f"where f is the sum of {listing([summand.text for summand in summands]) or 'nothing'}.",
        f"Then {a[-1]} = {right or 0} for all n >= 0,",
        f"{first}," if first else "",
        f"and a(n) = {formula or 0} for all n >= {claim.valid_from}.",
        ROOTSUM if "rootsum" in formula else "",
    ]
    return "\n   ".join(line for line in lines if line)


def first_means(
    law: Vector, kernel: Kernel, f: Vector, because: str, recurrence: list[Number], order: int
) -> list[Number]:
    """The first D + `order` terms of μKⁿf, once part (1) of the theorem is shown for D.

    `recurrence` is that of the vectors Kⁿf (because of the "observable") or μKⁿ (the "start").
    Because of the "dimension", D is the length of `f`, which lists every state within reach.
    """
    by_dimension, backward = because == "dimension" and not recurrence, because == "observable"
    expect(by_dimension or because in ("observable", "start"), "unknown reason")
    vector, other = (f, law) if backward else (law, f)
    means, combination = list[Number](), Vector()
    for coefficient in [ZERO] * (len(f) + order) if by_dimension else recurrence:
        means.append(total(amount * other.get(x, ZERO) for x, amount in vector.items()))
        for x, amount in vector.items():
            add_to(combination, x, amount, coefficient)
        vector = {x: amount for x, amount in kernel.apply(vector, backward).items() if x in f}
    require(by_dimension or agree(vector, combination), "the reason given is false")
    return extended(means, recurrence, len(recurrence) + order)


def extended(first: Sequence[Number], recurrence: list[Number], count: int) -> list[Number]:
    """At least `count` terms of the sequence with these first terms and this recurrence."""
    terms = list(first)
    spend(count * (1 + len(recurrence)))
    while len(terms) < count:
        terms.append(total(map(product, zip(recurrence, terms[len(terms) - len(recurrence) :]))))
    return terms


def mode_values(j: int, c: list[Number], q: list[Number], count: int) -> list[Number]:
    """mʲ·rootsum(c, q, m) for m < count.

    The sum u(m) of the residues of zᵐ/p(z) starts 0, …, 0, 1 and follows the recurrence c. The
    rootsum is then Σ q[i]·u(m + i), so no root of p is needed.
    """
    u = extended([ZERO] * (len(c) - 1) + [ONE], c, count + len(q))
    rootsums = [total(map(product, zip(q, u[m : m + len(q)]))) for m in range(count)]
    return [product([ONE * m**j, value]) for m, value in enumerate(rootsums)]


def show_mode(j: int, c: list[str], q: list[str], m: str) -> str:
    """A mode as a formula in m. With a single root λ, the rootsum is q·λᵐ."""
    factors = [f"rootsum([{', '.join(c)}], [{', '.join(q)}], {m})"]
    if len(c) == 1:
        scale, base = (text if text.isalnum() else f"({text})" for text in q + c)
        factors = [scale, "1" if base == "1" else f"{base}**{m}"]
    factors.append({0: "1", 1: m}.get(j, f"{m}**{j}"))
    return "*".join(factor for factor in factors if factor != "1") or "1"
