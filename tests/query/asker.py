"""Queries on a data folder, by the engine that a worker runs."""

import json
import subprocess
import sys

from query.engine import Engine
from query.requests import QueryRequest
from storage.folder import DataFolder


class Asker:
    def __init__(self, folder):
        self.folder = DataFolder(folder)
        self.engine = Engine(self.folder)

    def reply(self, sql, **options):
        head, chunks = self.engine.answer(QueryRequest(sql, **options))
        return head, b"".join(chunks)

    def text(self, sql, **options):
        return self.reply(sql, **options)[1].decode()

    def rows(self, sql, **options):
        return json.loads(self.text(sql, **options))

    def tuples(self, sql, **options):
        return [tuple(row.values()) for row in self.rows(sql, **options)]

    def plan(self, sql):
        return [row["plan"].strip() for row in self.rows(f"explain analyze {sql}")]


def edit_sqlite(folder, sql):
    """As a user would. In another process, because closing the file here would drop the locks that ADBC holds."""
    program = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], 30); c.execute(sys.argv[2]); c.commit()"
    subprocess.run([sys.executable, "-c", program, folder.databases / "mydb.db", sql], check=True)


def put(node, table, rows, dbms="mydb"):
    headers = {"User-Agent": "AnyLog/1.23", "dbms": dbms, "table": table, "mode": "streaming"}
    reply = node.http.put("/", headers=headers, content=json.dumps(rows, default=str))
    assert reply.status_code == 200, reply.text
