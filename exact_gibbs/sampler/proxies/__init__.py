"""Objects that stand in for uniforms and parameters."""
