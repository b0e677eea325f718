"""Opens a PostgreSQL session that notices an outage, and keeps the password out of its errors."""

import re
from contextlib import suppress
from typing import cast
from urllib.parse import parse_qs, quote, unquote, urlsplit

import adbc_driver_manager as adbc
import adbc_driver_postgresql  # type: ignore[import-untyped]

from storage import names

# A URL's own parameters win. With these, a peer that has vanished is given up within about half a minute.
_PARAMETERS = {
    "application_name": "headrace",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
PATIENCE = "set lock_timeout = '10s'"
SETTINGS = f"""
set client_encoding = 'UTF8'; set standard_conforming_strings = on; set client_min_messages = error;
set timezone = 'UTC'; set default_transaction_isolation = 'read committed';
{PATIENCE}; set idle_in_transaction_session_timeout = '60s';
set tcp_keepalives_idle = 10; set tcp_keepalives_interval = 5; set tcp_keepalives_count = 3;
set jit = off; set enable_seqscan = off; set max_parallel_workers_per_gather = 0; set headrace.writer = on;
select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'
"""


def connect(url: str, default_database: str) -> adbc.AdbcDatabase:
    """Creates the database if it is missing."""
    parts = urlsplit(url)
    given = parse_qs(parts.query)
    query = "&".join(filter(None, [parts.query, *(f"{k}={v}" for k, v in _PARAMETERS.items() if k not in given)]))
    database = unquote(parts.path.lstrip("/")) or default_database

    def connect_to(name: str) -> adbc.AdbcDatabase:
        address = f"postgresql://{parts.netloc}/{quote(name, safe='')}?{query}"
        return cast(adbc.AdbcDatabase, adbc_driver_postgresql.connect(address))

    try:
        return connect_to(database)
    except adbc.Error as error:
        # A failed connection has no SQLSTATE, and the server's words may be in any language.
        if database not in str(error):
            raise
        try:
            server = connect_to("postgres")
        except adbc.Error:
            raise error from None
    with server, adbc.AdbcConnection(server) as connection, adbc.AdbcStatement(connection) as statement:
        statement.set_sql_query(f"create database {names.quote(database)} template template0 encoding 'UTF8'")
        try:
            statement.execute_update()
        except adbc.Error as refusal:
            with suppress(adbc.Error):
                return connect_to(database)  # Another of our processes has just made it.
            if refusal.sqlstate != "42P04":
                raise
    return connect_to(database)


def reason(error: Exception, url: str) -> str:
    """The server's or libpq's own words, on one line, without our SQL."""
    text = str(error).partition("\nQuery was")[0]
    if found := re.search(r"(?:ERROR|FATAL|PANIC):  (.*)(?:\nDETAIL:  (?!Failing row)(.*))?(?:\nHINT:  (.*))?", text):
        text = ". ".join(part.rstrip(".") for part in found.groups() if part)
    else:
        text = re.sub(r"(?s)Failed to execute query '.*': ", "", text)
        text = re.sub(r"^(?:[A-Z_]+: |got external error: |\[libpq\] )+", "", text).partition("\n")[0]
    parts = urlsplit(url)
    for secret in filter(None, [parts.password, *parse_qs(parts.query).get("password", [])]):
        # libpq repeats a URL, or a piece of one, only when it cannot parse it.
        text = text.replace(f":{secret}@", ":***@").replace(f"password={secret}", "password=***")
        if "Failed to connect" in text and "connection to server" not in text:
            text = text.replace(secret, "***")
    return text[:500]
