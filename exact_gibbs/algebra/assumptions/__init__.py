"""The values that parameters may take, and the signs that follow."""
