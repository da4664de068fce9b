"""What floats and a real generator do to a kernel."""
