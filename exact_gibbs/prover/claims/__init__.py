"""One module for each claim that the prover decides."""
