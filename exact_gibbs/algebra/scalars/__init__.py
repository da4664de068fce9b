"""Exact numbers and rational functions, their arrays, and their enclosures."""
