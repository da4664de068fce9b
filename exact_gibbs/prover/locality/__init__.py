"""Proofs that look at one update at a time."""
