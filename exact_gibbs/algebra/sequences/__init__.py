"""Sequences that satisfy a linear recurrence."""
