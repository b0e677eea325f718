"""The five column types, and the columns that every table has."""

from enum import StrEnum


class ColumnType(StrEnum):
    """The values are also the suffixes of sibling columns."""

    NUMBER = "num"
    BIGINT = "int"
    TEXT = "str"
    BOOL = "bool"
    TIME = "ts"


SQL_TYPES = {
    ColumnType.NUMBER: "double precision",
    ColumnType.BIGINT: "bigint",
    ColumnType.TEXT: "character varying",
    ColumnType.BOOL: "boolean",
    ColumnType.TIME: "timestamp without time zone",
}

SYSTEM_COLUMNS = {
    "row_id": ColumnType.BIGINT,
    "insert_timestamp": ColumnType.TIME,
    "tsd_name": ColumnType.TEXT,
    "tsd_id": ColumnType.BIGINT,
}
ROW_TIME = "timestamp"

# A double holds every integer up to this one.
LARGEST_EXACT = 2**53
