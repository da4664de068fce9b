"""Eigenvalues and rates."""
