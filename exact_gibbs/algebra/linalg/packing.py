"""To be deleted once `comparison.dominance` imports `solve` from `linalg.solve`."""

from exact_gibbs.algebra.linalg.solve import solve

solve_within_limits = solve
