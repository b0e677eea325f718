"""Picks the writer and the headers for a format."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from query.errors import SqlError
from query.frames import Head
from query.output import anylog, binary, plain
from query.output.values import Result
from query.requests import ANYLOG_FORMATS, MISSING_HEADER, NODES_HEADER, PLAIN_FORMATS, WARNING_HEADER, QueryRequest

_CONTENT_TYPES = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "csv:raw": "text/csv; charset=utf-8",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    **dict.fromkeys(ANYLOG_FORMATS, "text/json"),
    "anylog:table": "text/plain; charset=utf-8",
}


def check_format(format: str) -> None:
    if format not in _CONTENT_TYPES:
        family = ANYLOG_FORMATS if format.startswith("anylog:") else PLAIN_FORMATS
        names = ", ".join(name.removeprefix("anylog:") for name in family)
        raise SqlError(f"the format is one of {names}, not {format.removeprefix('anylog:')!r}")


def head(result: Result, format: str) -> Head:
    notes = {NODES_HEADER: str(result.nodes), MISSING_HEADER: ", ".join(result.missing), WARNING_HEADER: result.warning}
    return Head(_CONTENT_TYPES[format], {name: quote(text, " ,:;()[]/'=") for name, text in notes.items() if text})


def write(result: Result, request: QueryRequest, folder: Path, started: float) -> Iterator[bytes]:
    match request.format:
        case "json":
            return plain.write_json(result)
        case "csv" | "csv:raw":
            return plain.write_csv(result, for_spreadsheet=request.format == "csv")
        case "arrow":
            return binary.write_arrow(result, folder)
        case "parquet":
            return binary.write_parquet(result, folder)
    return anylog.write_anylog(result, request, started)
