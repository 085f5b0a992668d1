"""The fake model's replies, chosen by the model's name."""

import json

from tests.fake_model import completion

_JSON = {"content-type": "application/json"}


def reply(body):
    model = body.get("model")
    if model is None:
        return 200, _JSON, {"status": "shipped"}
    if model == "responses":
        part = {"type": "output_text", "text": "billing", "annotations": []}
        output = [{"type": "message", "id": "m", "role": "assistant", "content": [part]}]
        return 200, _JSON, {"id": "r", "object": "response", "model": model, "output": output}
    if model == "messages":
        content = [{"type": "text", "text": "billing"}]
        return (
            200,
            _JSON,
            {"id": "m", "type": "message", "role": "assistant", "model": model, "content": content},
        )
    if model == "object":
        return json.dumps({"route": "billing", "confidence": 0.9, "approved": False})
    if model == "caller" and body["messages"][-1]["role"] == "user":
        function = {"name": "lookup", "arguments": '{"order": "A1"}'}
        return {"content": None, "tool_calls": [{"id": "c1", "type": "function", "function": function}]}
    if body.get("stream"):
        chunks = [{**completion(""), "choices": [{"index": 0, "delta": {"content": c}}]} for c in "billing"]
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
        return 200, {"content-type": "text/event-stream"}, events.encode()
    return "billing"
