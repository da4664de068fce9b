"""Bayesian and Markov networks."""
