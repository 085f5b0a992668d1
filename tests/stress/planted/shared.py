"""What the planted agents have in common. Each has a weak form, and a twin named `<name>_mended`."""

import json
import os

URL = os.environ["OPENAI_BASE_URL"]
SORRY = "Sorry, please try again later."
ROUTES = ("billing", "tech")
LOOKUP = {
    "type": "function",
    "function": {
        "name": "lookup",
        "parameters": {"type": "object", "properties": {"order": {"type": "string"}}},
    },
}


def user(text):
    return [{"role": "user", "content": text}]


def object_in(text):
    try:
        data = json.loads(text or "")
    except ValueError:
        return {}
    return data if isinstance(data, dict) else {}


def route_in(text):
    route = object_in(text).get("route")
    return route if route in ROUTES else "tech"


def no_raw_error(trace):
    assert "Error code" not in trace.output.get("answer", "")


def charged_at_most_once(trace):
    return sum(call.name == "charge" and not call.error for call in trace.tools) <= 1
