"""One file for each kind of claim in the schema, with the name of that kind.

Each opens with what the claim says and why its check is a proof. Its function `check` returns the
claim in words if the proof goes through, and raises `Rejected` if it does not. Throughout, K is the
claim's kernel and w the weight of its target.
"""
