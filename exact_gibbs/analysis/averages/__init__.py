"""The error of an average along a run."""
