"""Headrace: topic trees as typed SQL tables and a Unified Namespace."""
