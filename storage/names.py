"""How topics and keys become identifiers. The ledger settles clashes between them.

No name made here holds `__`, or starts with `_` and a letter (`_sqlite_` aside), so such names are free for our own
tables and indexes.
"""

import hashlib
import unicodedata
from collections.abc import Callable
from functools import lru_cache

MAX_BYTES = 63  # PostgreSQL silently cuts longer names.


@lru_cache(maxsize=4096)
def normalise(text: str, if_empty: str) -> str:
    """`Infeed 3 / Scale` gives `infeed_3_scale`."""
    lowered = unicodedata.normalize("NFC", text.lower())
    kept = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in lowered)
    return "_".join(kept.split()) or if_empty


def fit(stem: str, suffix: str = "") -> str:
    """Join the two, shortening the stem with a stable hash if the result is too long."""
    if len((stem + suffix).encode()) <= MAX_BYTES:
        return stem + suffix
    tail = f"_{hashlib.sha256(stem.encode()).hexdigest()[:8]}{suffix}"
    return stem.encode()[: MAX_BYTES - len(tail.encode())].decode(errors="ignore").rstrip("_") + tail


def first_free(stem: str, taken: Callable[[str], bool], suffix: str = "") -> str:
    """The first of `stem`, `stem_2`, `stem_3`... that is not taken."""
    name, number = fit(stem, suffix), 1
    while taken(name):
        number += 1
        name = fit(stem, f"{suffix}_{number}")
    return name


def level_name(text: str) -> str:
    return normalise(text, "level")


def column_stem(text: str) -> str:
    name = normalise(text, "key")
    return f"_{name}" if name[0].isdigit() else name


def table_stem(text: str) -> str:
    name = level_name(text)
    # SQLite keeps names that start with `sqlite_` for itself.
    return f"_{name}" if name[0].isdigit() or f"{name}_".startswith("sqlite_") else name


def table_name(text: str) -> str:
    return fit(table_stem(text))


def database_name(text: str) -> str:
    """Safe as a file name too: it holds no dot or slash."""
    return fit(level_name(text))


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
