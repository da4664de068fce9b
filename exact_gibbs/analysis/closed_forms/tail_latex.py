"""The formula of a closed form in LaTeX, broken into lines that fit a page."""

import sympy as sp

from exact_gibbs.algebra.roots.expressions import SumOverRoots
from exact_gibbs.text import latex

_LINE = 200  # characters of LaTeX that fit across a page


def tail_latex(tail: sp.Expr) -> tuple[str, list[str]]:
    """The source of a formula that is linear in its sums over roots, and lines that define them.

    Each sum is written as Σ q(x)/p′(x)·xⁿ over the roots of p, and p and q get a line each.
    """
    sums = sorted(tail.atoms(SumOverRoots), key=sp.default_sort_key)
    plain = tail.xreplace(dict.fromkeys(sums, sp.S.Zero))
    terms = [] if sums and plain == 0 else [latex.exact(plain)]
    if len("".join(terms)) > _LINE:
        terms = [latex.exact(term) for term in plain.as_ordered_terms()]
    definitions = []
    for i, root_sum in enumerate(sums, 1):
        x, *polynomials = map(latex.exact, root_sum.polynomials())
        p, q, weight = f"p_{{{i}}}", f"q_{{{i}}}", tail.coeff(root_sum)
        coefficient = "" if weight == 1 else rf"\left({latex.exact(weight)}\right)"
        terms.append(
            rf"{coefficient}\sum_{{{p}({x}) = 0}} \frac{{{q}({x})}}{{{p}'({x})}}\,"
            f"{x}^{{{latex.exact(root_sum.args[2])}}}"
        )
        definitions += [f"{name}({x}) = {source}" for name, source in zip((p, q), polynomials)]
    first, *rest = terms
    # The empty group makes LaTeX space a sign as a binary one, even at the start of a line.
    signed = [first, *(("{}" if term.startswith("-") else "{}+ ") + term for term in rest)]
    one_line = "".join(signed)
    return latex.lines(signed) if len(one_line) > _LINE else one_line, definitions
