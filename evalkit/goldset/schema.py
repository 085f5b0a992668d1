"""The JSON Schema of a case, for editors and for programs that write gold sets."""

from typing import Any

from evalkit.goldset.ids import MAX_ID_CHARACTERS
from evalkit.goldset.labels import MAX_GRADE
from evalkit.goldset.rows import IGNORED

Schema = dict[str, Any]


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_list(item: Schema, at_least: int = 0) -> Schema:
    return {"anyOf": [item, {"type": "array", "items": item, "minItems": at_least}]}


def _by_name(value: Schema, at_least: int = 0) -> Schema:
    names = {"pattern": r"\S"}
    return {
        "type": "object",
        "propertyNames": names,
        "additionalProperties": value,
        "minProperties": at_least,
    }


def _only(properties: Schema, **rules: Any) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False, **rules}


def _labels() -> Schema:
    text = _ref("text")
    call = _only(
        {"name": text, "arguments": {"type": "object"}, "args": {"type": "object"}},
        required=["name"],
        maxProperties=2,
    )
    grades = _by_name({"type": "number", "minimum": 0, "maximum": MAX_GRADE})
    return {
        "route": text,
        "routes": _one_or_list(text),
        "subtasks": _by_name(_one_or_list(text, 1), 1),
        "docs": {"anyOf": [_one_or_list(text), grades]},
        "path": _one_or_list(text, 1),
        "tools": _one_or_list({"anyOf": [text, call]}),
        "forbidden": _one_or_list(text, 1),
        "state": {"type": "object", "minProperties": 1},
        "answer": _one_or_list(text, 1),
        "custom": {},
    }


def case_schema() -> Schema:
    """The schema of one line of JSONL. Loading also checks what a schema cannot, such as repeated ids."""
    turn: Schema = {"input": {"type": ["string", "object", "number"]}, "expected": _ref("expected")}
    turn |= {key: {} for key in IGNORED}
    case = {
        "id": {"type": ["string", "number", "null"], "pattern": r"\S", "maxLength": MAX_ID_CHARACTERS},
        **turn,
        "turns": {"type": "array", "items": _only(turn, required=["input"]), "minItems": 1},
        "tags": {"anyOf": [_one_or_list(_ref("text")), {"type": "null"}]},
        "must_pass": {"type": ["boolean", "null"]},
        "output": {},
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "An evalkit case",
        **_only(case, oneOf=[{"required": ["input"]}, {"required": ["turns"]}]),
        "$defs": {"text": {"type": ["string", "number"], "pattern": r"\S"}, "expected": _only(_labels())},
    }
