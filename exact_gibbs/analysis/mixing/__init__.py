"""Distances to the target, mixing times, and bounds on them."""
