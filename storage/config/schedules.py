"""Commands that run by themselves."""

from msgspec import Struct


class Schedule(Struct):
    name: str
    every_seconds: float
    command: str
    from_startup: bool = False
