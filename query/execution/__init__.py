"""Runs plans with Polars, on operators and on the coordinator."""
