"""Asks the operators that hold a fragment's tables, all at once. This node is asked by a plain call."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec
import polars as pl
from msgspec import structs

from query.errors import SqlError
from query.execution.batches import started
from query.execution.operator import run_fragment
from query.execution.partials import Mode, Numbered, Task, check_reply, read_reply, run_task
from query.execution.reading import Databases
from query.execution.spool import scratch_file
from query.plans import Fragment, Source
from query.requests import QueryRequest
from storage.config.store import Config
from storage.errors import HeadraceError, LimitError, UnavailableError
from storage.ledger.catalog import Catalog
from storage.peers import stream_peer


@dataclass(frozen=True, order=True)
class Operator:
    name: str
    address: str
    id: str

    def __str__(self) -> str:
        return f"{self.name} ({self.address})"


def operators_of(catalog: Catalog) -> list[Operator]:
    bodies = (policy.body for policy in catalog.of_type("operator"))
    return [Operator(str(body.get("name")), f"{body.get('ip')}:{body.get('port')}", body["id"]) for body in bodies]


class Network:
    """The operators of one query, and which of them have been asked or have failed."""

    def __init__(
        self, request: QueryRequest, known: list[Operator], databases: Databases, config: Config, folder: Path
    ) -> None:
        self.asked: set[Operator] = set()
        self.missing: dict[Operator, str] = {}  # With the reason.
        self._request, self._databases, self._config, self._folder = request, databases, config, folder
        self._me = Operator(config.identity.name, config.identity.address, config.identity.folder_id)
        self._operators = {each.id: each for each in (*known, self._me)}
        if unknown := set(request.nodes) - {each.address for each in self._operators.values()}:
            raise SqlError(f"no operator in the ledger has the address {min(unknown)}")
        if request.nodes or not request.network:
            addresses = request.nodes or (self._me.address,)
            self._operators = {id: each for id, each in self._operators.items() if each.address in addresses}

    def gather(self, fragment: Fragment) -> Iterator[pl.DataFrame]:
        """At least one frame, and none until every operator has answered or failed."""
        has_answer = False
        for _, (_, rows) in self.ask([fragment]):
            has_answer = True
            yield rows
        if not has_answer:
            yield from run_fragment(fragment, [])

    def ask(self, fragments: list[Fragment], mode: Mode = "") -> Iterator[tuple[Operator, Numbered]]:
        shares = self._shares(fragments)
        self.asked.update(shares)
        tasks = {
            each: Task(each.id, list(shares[each].values()), mode)
            for each in sorted(shares)
            if each not in self.missing
        }
        deadline = time.monotonic() + self._request.timeout
        with ExitStack() as files:
            calls = {each: self._call(each, task, deadline) for each, task in tasks.items() if each != self._me}
            answers: dict[Operator, Iterator[Numbered]] = {}
            for operator in sorted(tasks, key=lambda each: each != self._me):
                try:
                    if operator == self._me:
                        answers[operator] = started(run_task(tasks[operator], self._databases, self._config))
                    else:
                        reply = calls[operator].result(max(deadline - time.monotonic(), 0))
                        answers[operator] = read_reply(files.enter_context(reply))
                except SqlError:
                    raise  # The query is at fault, not the operator.
                except (HeadraceError, TimeoutError) as error:
                    self._fail(operator, error)
            for operator in sorted(answers):
                numbers = list(shares[operator])
                yield from ((operator, (numbers[number], rows)) for number, rows in answers[operator])

    def _shares(self, fragments: list[Fragment]) -> dict[Operator, dict[int, Fragment]]:
        """For each operator, the fragments narrowed to the tables that it holds."""
        shares: dict[Operator, dict[int, Fragment]] = {}
        for number, fragment in enumerate(fragments):
            held: dict[str, list[Source]] = {}
            for source in fragment.scan.sources:
                for holder in source.holders:
                    held.setdefault(holder, []).append(source)
            for holder in held.keys() & self._operators.keys():
                share = structs.replace(fragment, scan=structs.replace(fragment.scan, sources=held[holder]))
                shares.setdefault(self._operators[holder], {})[number] = share
        return shares

    def _fail(self, operator: Operator, error: Exception) -> None:
        reason = str(error) or f"no answer within {self._request.timeout:g} s"
        if not self._request.subset:
            kind = LimitError if isinstance(error, LimitError) else UnavailableError
            raise kind(f"the operator {operator} failed: {reason}. Use subset=true to go on without it") from error
        self.missing[operator] = reason

    def _call(self, operator: Operator, task: Task, deadline: float) -> "Future[IO[bytes]]":
        """A socket's timeout starts again with every byte, so a thread makes the call and the caller keeps the time."""
        future: Future[IO[bytes]] = Future()

        def download() -> None:
            reply = scratch_file(self._folder)
            try:
                body = msgspec.json.encode(task)
                for chunk in stream_peer(
                    self._config.identity, operator.address, "/node/query", body, self._request.timeout
                ):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    reply.write(chunk)
                check_reply(reply)
                future.set_result(reply)
            except Exception as error:
                reply.close()
                future.set_exception(error)

        threading.Thread(target=download, daemon=True).start()
        return future
