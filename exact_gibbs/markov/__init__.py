"""Finite Markov chains as operators, whatever their states are."""
