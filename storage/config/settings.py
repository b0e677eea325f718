"""Limits and buffer thresholds."""

from msgspec import Struct

MB = 1024 * 1024


class Limits(Struct):
    message_bytes: int = 16 * MB
    message_rows: int = 1_000_000
    nesting: int = 32
    topic_levels: int = 64
    tables: int = 20_000
    columns: int = 500
    journal_bytes: int = 4096 * MB
    connections: int = 1024
    client_seconds: int = 30
    query_seconds: int = 120
    query_bytes: int = 2048 * MB


class Buffer(Struct):
    """The window closes at whichever comes first, counted from its first row."""

    seconds: float = 0.25
    rows: int = 100_000
    volume: int = 32 * MB
