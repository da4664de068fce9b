"""Values as text, LaTeX and JSON."""
