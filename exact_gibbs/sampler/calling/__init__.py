"""What a step is given, and how its result is read."""
