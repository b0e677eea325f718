"""Gives a parsed query its meaning: names become columns, and the tree becomes a typed plan."""
