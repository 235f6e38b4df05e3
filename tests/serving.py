"""Small servers on loopback."""

import contextlib
import json
import re
import shlex
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of 5, a dropped connection is tried again only after a second.


@contextlib.contextmanager
def server(respond):
    """`respond(path, body, headers)` gives a status, content (JSON, bytes or their pieces) and perhaps headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content, *headers = respond(self.path, body, self.headers)
            if isinstance(content, dict | list):
                content = json.dumps(content).encode()
            pieces, length = ([content], len(content)) if isinstance(content, bytes) else (content, None)
            with contextlib.suppress(OSError):  # The client may have timed out.
                self.send_response(status)
                for name, value in ({"Content-Length": length} | dict(*headers)).items():
                    self.send_header(name, str(value))
                if headers or length is None or not self.path.endswith("completions"):
                    self.send_header("Connection", "close")  # Only ordinary replies of a model share a connection.
                self.end_headers()
                for piece in pieces if self.command != "HEAD" else ():
                    self.wfile.write(piece)

        def handle(self):
            with contextlib.suppress(ConnectionError):  # The client may break off a connection that it had kept.
                super().handle()

        do_GET = do_POST = do_HEAD = handle_any

        def log_message(self, *_):
            pass

    with Server(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}"
        finally:
            running.shutdown()


def completion(text, finish="stop", **usage):
    return 200, {"choices": [{"message": {"content": text}, "text": text, "finish_reason": finish}], "usage": usage}


def chat_server(reply, name="mock"):
    """An OpenAI-compatible server. `reply(last text, body)` gives a text, or a whole response."""

    def respond(path, body, headers):
        if path.endswith("/models"):
            return 200, {"data": [{"id": name}]}
        body = json.loads(body) | {"authorization": headers.get("Authorization")}
        content = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        answer = reply(content if isinstance(content, str) else "".join(part.get("text", "") for part in content), body)
        usage = {"prompt_tokens": 1 + 64 * json.dumps(content).count("data:image"), "completion_tokens": 1}
        return completion(answer, **usage) if isinstance(answer, str) else answer

    return server(respond)


def minimind_server(reply):
    """As MiniMind's with .pth weights: no list, no counts, and a limit only on a stream. A word is a token."""

    def respond(path, body, _):
        if not path.endswith("/chat/completions"):
            return 404, {"detail": "Not Found"}
        body = json.loads(body)
        text = reply(str(body["messages"][-1]["content"]))
        if not body["stream"]:
            return completion(text) if body["temperature"] else (500, {"detail": "inf"})
        deltas = [{"content": word} for word in re.findall(r"\s*\S+", text)[: body["max_tokens"]]]
        if "<tool_call>" in text:
            deltas.append({"tool_calls": [{"function": {"name": "add", "arguments": '{"x": 1}'}}]})
        events = [{"choices": [{"delta": delta}]} for delta in deltas] if body["temperature"] else [{"error": "inf"}]
        events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        return 200, "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()

    return server(respond)


def printed_command(outcome):
    """The arguments of the command with which a refusal ends."""
    program, *arguments = shlex.split(outcome.err.strip().splitlines()[-1])
    assert program == "vlmeval"
    return arguments


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
