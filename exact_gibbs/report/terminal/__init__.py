"""Results for the terminal and for JSON."""
