"""Running a step on every path of its random choices."""
