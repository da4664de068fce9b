"""Exact algebra that knows nothing of Markov chains."""
