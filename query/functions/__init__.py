"""Scalar functions, operators and casts: their types, and PostgreSQL's meaning as Polars expressions."""
