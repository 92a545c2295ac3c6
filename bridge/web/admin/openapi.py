"""The OpenAPI document. It is made from the routes' own types, so it cannot drift from them."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from bridge.runtime.operations import Receipt
from bridge.web.admin.route import Problem, Route

Json = dict[str, Any]


def document(prefix: str, routes: Sequence[Route]) -> Json:
    types = [Problem, *(each for route in routes for each in (route.takes, route.gives))]
    found, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, found, strict=True))
    return {
        "openapi": "3.1.0",
        "info": {"title": "threadpage-bridge admin API", "version": version("threadpage-bridge")},
        "servers": [{"url": prefix}],
        "security": [{"adminToken": []}],
        "paths": {
            route.path: {route.method.lower(): _operation(route, schemas, components)}
            for route in routes
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"adminToken": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: Mapping[Any, Json], components: Json) -> Json:
    def content(type_: Any, description: str) -> Json:
        media = {"application/json": {"schema": schemas[type_]}}
        return {"description": description, "content": media}

    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    responses = {
        "200": content(route.gives, "The answer"),
        "default": content(Problem, "400, 401, 403, 404, 409, 413, or 503 while the store is away"),
    }
    if isinstance(route.gives, type) and issubclass(route.gives, Receipt):
        responses["202"] = content(route.gives, "Still queued: ask /commands/{id}")
    operation: Json = {"summary": route.summary, "parameters": parameters, "responses": responses}
    asked = components[route.takes.__name__]
    required = asked.get("required", ())
    if route.method == "POST":
        return operation | {
            "requestBody": content(route.takes, "What to do") | {"required": bool(required)}
        }
    parameters += [
        {"name": name, "in": "query", "required": name in required, "schema": schema}
        for name, schema in asked["properties"].items()
    ]
    return operation
