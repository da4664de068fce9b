"""Exact operators, linear systems and characteristic polynomials."""
