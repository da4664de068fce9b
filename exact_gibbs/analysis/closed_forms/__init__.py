"""Means, probabilities and laws as formulas in the number of steps."""
