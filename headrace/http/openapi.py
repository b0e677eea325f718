"""/openapi.json: the plain routes. Schemas come from the types that the routes use."""

from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from headrace.health import Health

Json = dict[str, Any]

_TEXT = {"schema": {"type": "string"}}
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_OBJECTS = {"schema": {"type": "array", "items": {"type": "object"}}}
_ERRORS = {
    "400": "The request is wrong.",
    "401": "Credentials are missing or wrong.",
    "403": "The credentials do not allow this, or another site's page sent the request.",
    "413": "A limit was passed. The text names it.",
    "503": "A node, a database or room in the journal is missing for now. Try again.",
}


class Error(Struct):
    error: str


def document(query_parameters: type[Struct]) -> Json:
    (query, health, error), schemas = msgspec.json.schema_components(
        [query_parameters, Health, Error], ref_template="#/components/schemas/{name}"
    )

    def operation(name: str, summary: str, content: Json, **more: object) -> Json:
        failures = {
            status: {"description": meaning, "content": {"application/json": {"schema": error}}}
            for status, meaning in _ERRORS.items()
        }
        responses = {"200": {"description": "Done.", "content": content}, **failures}
        return {"operationId": name, "summary": summary, "responses": responses, **more}

    fields = schemas[query_parameters.__name__]
    in_url = [
        {"name": name, "in": "query", "required": name in fields["required"], "schema": schema}
        for name, schema in fields["properties"].items()
    ]
    in_body = {"application/json": {"schema": query}, "application/x-www-form-urlencoded": {"schema": query}}
    results = {
        "application/json": _OBJECTS,
        "text/csv": _TEXT,
        "application/vnd.apache.arrow.stream": _BYTES,
        "application/vnd.apache.parquet": _BYTES,
    }
    publish = operation(
        "publish",
        "Store one message. 200 means that it is synced to the journal.",
        {},
        parameters=[{"name": "topic", "in": "path", "required": True, "description": "May hold slashes.", **_TEXT}],
        requestBody={"content": {"application/json": {"schema": {}}, "text/plain": _TEXT}},
    )
    report = {"application/json": {"schema": health}}
    check = operation("health", "Readiness. Without credentials, only `status` and `ready`.", report, security=[{}])
    check["responses"]["503"] = {"description": "The node is starting, or its ingest is down.", "content": report}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Headrace", "version": version("headrace")},
        "security": [{}, {"token": []}, {"login": []}],
        "paths": {
            "/data/{topic}": {"post": publish},
            "/query": {
                "get": operation("query", "Run SQL over the whole network.", results, parameters=in_url),
                "post": operation(
                    "queryByPost",
                    "The same, by POST.",
                    results,
                    requestBody={"content": in_body | {"text/plain": _TEXT}},
                ),
            },
            "/uns": {"get": operation("namespace", "The namespace, as a tree.", {"application/json": _OBJECTS})},
            "/health": {"get": check},
            "/metrics": {"get": operation("metrics", "Metrics for Prometheus.", {"text/plain": _TEXT})},
            "/openapi.json": {"get": operation("openapi", "This document.", {"application/json": {}})},
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "login": {"type": "http", "scheme": "basic"},
            },
        },
    }
