"""Entries that are applied to a catalog and not yet in the log."""

from storage import clock
from storage.ledger.catalog import Catalog
from storage.ledger.entries import Entry


class Draft:
    def __init__(self, catalog: Catalog, date: str | None = None) -> None:
        self.catalog = catalog
        self.date = date or clock.to_iso(clock.now())
        self.entries: list[Entry] = []
        catalog.undo.begin()

    def add(self, entry: Entry) -> None:
        self.catalog.apply(entry, self.date)
        self.entries.append(entry)
