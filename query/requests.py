"""What callers ask of the query workers. Importing this loads neither Polars nor sqlglot."""

from msgspec import Struct

from storage.config.databases import DEFAULT_DBMS

PLAIN_FORMATS = ("json", "csv", "csv:raw", "arrow", "parquet")
ANYLOG_FORMATS = ("anylog:json", "anylog:table", "anylog:json:list", "anylog:json:output")

NODES_HEADER = "Headrace-Nodes"
MISSING_HEADER = "Headrace-Missing-Nodes"
WARNING_HEADER = "Headrace-Warning"


class QueryRequest(Struct, frozen=True, tag=True):
    sql: str
    dbms: str = DEFAULT_DBMS
    format: str = "json"  # `csv` is safe to open in a spreadsheet, and `csv:raw` changes no text.
    network: bool = True  # False reads this node alone.
    nodes: tuple[str, ...] = ()  # If given, only the operators at these `host:port` addresses are read.
    stat: bool = True  # AnyLog's formats only.
    timezone: str = "utc"  # Of the output: `local`, `utc`, `pt`, `mt`, `ct`, `et` or an IANA name.
    include: tuple[str, ...] = ()  # `table` or `dbms.table`
    extend: tuple[str, ...] = ()  # `@ip`, `+node_name as node`...
    subset: bool = False  # Answer without the operators that fail, and name them.
    timeout: float = 20  # Seconds that another operator has to answer.
    title: str = ""  # Printed above an `anylog:table`.


class Tag(Struct, frozen=True):
    """A table, or the rows of a shared table whose `namespace` column has one value."""

    dbms: str
    table: str
    only_namespace: str | None = None


class LatestRequest(Struct, frozen=True, tag=True):
    tags: list[Tag]


class PartialRequest(Struct, frozen=True, tag=True):
    body: bytes  # As a coordinator sent it.


Request = QueryRequest | LatestRequest | PartialRequest
