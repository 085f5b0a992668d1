"""A scripted OpenAI-compatible server on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(message, model="fake-model", finish_reason="stop"):
    message = {"content": message} if isinstance(message, str) else message
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [
            {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
        ],
        "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12},
    }


def embeddings(body):
    texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
    data = [
        {"object": "embedding", "index": at, "embedding": [len(text), 1.0]} for at, text in enumerate(texts)
    ]
    usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
    return {"object": "list", "data": data, "model": body["model"], "usage": usage}


class FakeModel:
    """`reply(body)` returns the message's text or fields, or else (status, headers, JSON or bytes).

    By default it echoes the last message. `requests` holds the body of each request that came.
    """

    key = "fake-key-0123456789abcdef"

    def __init__(self):
        self.requests = []
        self.reply = lambda body: body["messages"][-1]["content"]
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.request_queue_size = 128
        self._server.server_bind()
        self._server.server_activate()
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def respond(self, path, body):
        self.requests.append(body)
        if path.endswith("/embeddings"):
            return 200, {}, embeddings(body)
        reply = self.reply(body)
        return reply if isinstance(reply, tuple) else (200, {}, completion(reply, body["model"]))

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, headers, content = self.server.model.respond(self.path, body)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "content-type": "application/json",
            "content-length": len(content),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
