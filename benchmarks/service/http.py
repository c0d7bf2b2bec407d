"""The service's HTTP server."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.service import batches, wire
from benchmarks.service.state import Call, Service

_ROUTES = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    service: Service

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # clients are killed on purpose
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: _Server

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionError
        response = self._respond(self.server.service, self.path.partition("?")[0], content)
        body, kind = wire.encode(response)
        self.send_response_only(response.status)
        for name, value in (
            ("Content-Type", kind),
            ("Content-Length", len(body) + response.missing),
            *response.headers,
        ):
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = self.close_connection or bool(response.missing)

    do_GET = do_DELETE = do_POST

    def _respond(self, service: Service, path: str, content: bytes) -> wire.Response:
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        service.keys.add(key)
        if service.keeps_calls:
            service.headers.append({":path": self.path, **self.headers})
        if service.key not in (None, key):
            return wire.failure(service, "anthropic" if "messages" in path else "openai", "bad key", key)
        if path not in _ROUTES:
            return batches.route(service, self.command, path, content)
        with service.lock:
            service.busy += 1
            service.most_busy, crowded = max(service.most_busy, service.busy), service.busy > service.capacity
        try:
            return wire.respond(service, Call.read(_ROUTES[path], json.loads(content)), crowded)
        finally:
            with service.lock:
                service.busy -= 1


@contextmanager
def serve(**settings: Any) -> Iterator[Service]:
    """A running service. Its `url` serves as the base URL of either SDK's adapter."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.service = Service(url=f"http://127.0.0.1:{server.server_port}", **settings)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.service
        finally:
            server.shutdown()
