"""The Bytewax dataflows and their steps."""
