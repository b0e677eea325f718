"""Consistent copies of a data folder, taken while its node runs.

Trimming is paused throughout, and each store is copied before the one that explains it:

1. the databases, each at some journal position;
2. the journal, which so holds every batch after those positions, and the Kafka offsets that go with it;
3. the ledger, which names every table and column in the databases;
4. the configuration, which has every mapping that the journal refers to.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from connectors.journal import Journal
from headrace.launch import ADMIN_TOKEN_FILE, claim
from headrace.node import Node
from storage.config.databases import LOCAL_STORE, DatabaseSpec
from storage.config.store import ConfigStore
from storage.errors import HeadraceError, UnavailableError
from storage.folder import DataFolder

# A PostgreSQL database that outlives the folder has seen batch numbers past the backup's, and would skip new batches
# that reused them.
_NUMBERS_TO_SKIP = 10**12
_PAUSE_SECONDS = 30


def existing_folder(path: Path) -> DataFolder:
    if not (path.expanduser() / "config.db").is_file():
        raise HeadraceError(f"{path} is not a Headrace data folder or backup")
    return DataFolder(path)


def back_up(folder: DataFolder, target: Path, dump_postgres: bool = True) -> list[str]:
    """Write a data folder at `target`. Returns what the user must know about PostgreSQL."""
    with ExitStack() as stack:
        copy = DataFolder(stack.enter_context(_filling(target)))
        stack.callback(os.close, claim(folder, "trim", _PAUSE_SECONDS))
        node = stack.enter_context(closing(Node(folder)))
        specs = node.config.read().databases.values()
        in_postgres = [spec for spec in specs if spec.url]
        for name in (LOCAL_STORE, *(spec.name for spec in specs if not spec.url)):
            with node.database(name) as database:
                database.copy_to(copy.local_store if name == LOCAL_STORE else copy.databases / f"{name}.db")
        for spec in in_postgres if dump_postgres else ():
            _dump(spec, copy.databases / f"{spec.name}.dump")
        node.journal.file.copy_to(copy.journal)
        node.ledger.file.copy_to(copy.ledger)
        node.config.file.copy_to(copy.config)
        if (token := folder.path / ADMIN_TOKEN_FILE).exists():
            shutil.copy(token, copy.path)
        if in_postgres:
            journal = Journal(copy)
            journal.skip_to(journal.head() + _NUMBERS_TO_SKIP)
            journal.file.close()
    return _postgres_notes(target, in_postgres)


def restore(backup: DataFolder, target: Path) -> list[str]:
    specs = ConfigStore(backup).read().databases.values()  # Refuses a newer format.
    with _filling(target) as draft:
        shutil.copytree(backup.path, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.dump"))
    return _postgres_notes(backup.path, [spec for spec in specs if spec.url])


@contextmanager
def _filling(target: Path) -> Iterator[Path]:
    """A draft that moves into `target` only when it is whole, so a copy that failed cannot be taken for a good one."""
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise HeadraceError(f"{target} already exists and is not an empty folder")
        target.mkdir(parents=True, exist_ok=True)
        target.chmod(0o700)
        # The draft is inside, since `target` can be a mount point. config.db marks a data folder, so it is last.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=target) as name:
            yield (draft := Path(name))
            for path in draft.rglob("*"):
                _sync(path)
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "config.db"):
                path.rename(target / path.name)
        _sync(target)
    except OSError as error:
        raise HeadraceError(f"cannot write {target}: {error}") from None


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _dump(spec: DatabaseSpec, target: Path) -> None:
    if not (program := shutil.which("pg_dump")):
        raise HeadraceError(
            f"database {spec.name} is in PostgreSQL: install pg_dump, or pass --no-dump to leave it out"
        )
    # A command line is visible to other users, so the password goes by the environment.
    url = urlsplit(spec.url or "")
    environment = os.environ | ({"PGPASSWORD": unquote(url.password)} if url.password else {})
    address = (spec.url or "").replace(f":{url.password}@", "@", 1)
    command = [program, "--format=custom", "--no-password", f"--file={target}", f"--dbname={address}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UnavailableError(f"pg_dump of database {spec.name} failed: {done.stderr.strip()}")


def _postgres_notes(backup: Path, specs: list[DatabaseSpec]) -> list[str]:
    return [
        f"Database {spec.name} is in PostgreSQL ({spec.location}). If that is lost too, make it again, empty, and run"
        f" `pg_restore --no-owner --dbname URL {dump}` before the restored node starts."
        if (dump := backup / "databases" / f"{spec.name}.dump").exists()
        else f"Database {spec.name} is in PostgreSQL ({spec.location}) and is NOT in the backup. Back it up with"
        " PostgreSQL's own tools after this backup, never before: rows stored between the two would be in neither."
        for spec in specs
    ]
