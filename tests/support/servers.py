"""Mock HTTP servers on the loopback interface, for tests and benchmarks."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def dispatch_request(self):
        length = int(self.headers.get("Content-Length", 0))
        self.body = json.loads(self.rfile.read(length)) if length else None
        response = self.server.respond(self)
        if response is None:  # close the connection without a response
            self.close_connection = True
            return
        status, content, headers = (*response, {})[:3]
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(content), "Content-Type": "application/json"} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = dispatch_request

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):  # clients are expected to disconnect when they time out
        pass


@contextmanager
def serving(respond):
    """Yield a server's URL. `respond(request)` returns (status, body), (status, body, headers) or None."""
    with MockServer(("127.0.0.1", 0), MockRequestHandler) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def completion(content, finish_reason="stop", **message):
    """Return a chat completion response with `content`. `message` has additional fields of its message."""
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": content, **message},
    }
    return 200, {"model": "served-1", "choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
