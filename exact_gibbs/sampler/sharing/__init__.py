"""Sharing a path among all the states that agree on the cells which it touches.

A single-site update reads a site and its neighbours. With the same draws, it does the same from
every state that has those values there, and leaves all other cells as they were. So one run stands
for all those states, and the runs no longer grow with their number.

That needs every read of the state to be seen. `indexing.py` shows from the bytecode that the step
does nothing to its state but index it. Only then does it get the stand-in of `watching.py`, which
notes the cells, and which it cannot tell from the state. `search.py` finds the shared paths, and
sums them into rows.
"""
