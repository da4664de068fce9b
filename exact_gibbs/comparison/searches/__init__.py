"""The best order of a sweep, and the best weights of a random scan."""
