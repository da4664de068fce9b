"""The package's own TOML files."""
