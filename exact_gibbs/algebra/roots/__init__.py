"""Roots of polynomials: where they are, and which is largest."""
