"""Numbers with free parameters, exponentials and roots.

Theorem. Treat parameters, exponentials and roots as indeterminates, with exp(a)·exp(b) = exp(a + b)
and each root's own equation. A difference that is formally zero is zero wherever no divisor is 0.

Proof. Putting in values respects sums, products, and quotients by what is not 0.

The converse is false, since the indeterminates may be related, and it is never used. Two rules see
to that:

- Values are called equal only if their difference is formally zero (ratios.py).
- No value is called positive or non-zero for its form alone. `Symbols.settle` must show it for all
  the parameter values of the claim (signs.py), unless it is a sum, product or quotient of positive
  values.
"""
