"""The command language: one grammar, and one registry of commands."""
