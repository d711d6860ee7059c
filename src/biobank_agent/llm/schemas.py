"""JSON Schema in the strict form that providers enforce."""

from typing import Any

_UNSUPPORTED = ("default", "discriminator", "title")


def strict(schema: dict[str, Any]) -> dict[str, Any] | None:
    """With every key required and no others allowed. None if it holds a free-form map, which that form lacks."""
    try:
        return _tightened(schema)
    except ValueError:
        return None


def _tightened(node: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in node:
        return {"$ref": node["$ref"]}
    tight = {"anyOf" if key == "oneOf" else key: value for key, value in node.items() if key not in _UNSUPPORTED}
    for key in {"properties", "$defs"} & set(tight):
        tight[key] = {name: _tightened(child) for name, child in tight[key].items()}
    if "anyOf" in tight:
        tight["anyOf"] = [_tightened(child) for child in tight["anyOf"]]
    if "items" in tight:
        tight["items"] = _tightened(tight["items"])
    if tight.get("type") == "object":
        if "properties" not in tight:
            raise ValueError("a free-form map")
        tight |= {"required": list(tight["properties"]), "additionalProperties": False}
    return tight
