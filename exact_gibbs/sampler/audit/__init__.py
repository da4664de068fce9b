"""Checks that a step depends on its state and its draws alone."""
