"""Receivers of notices on loopback: one for HTTP, which can go down and come back on its port, and one for mail."""

import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Receiver:
    """`accepted` has the headers and body of each request that got a 2xx. `refuses` is asked about each body."""

    def __init__(self):
        self.accepted, self.refused, self.port, self._server = [], 0, 0, None
        self.refuses = lambda body: False

    def start(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"])).decode()
                if refused := receiver.refuses(body):
                    receiver.refused += 1
                else:
                    receiver.accepted.append((dict(self.headers), body))
                self.send_response(503 if refused else 200)
                self.send_header("content-length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def url(self, scheme="http", credentials=""):
        return f"{scheme}://{credentials}127.0.0.1:{self.port}/hook"

    @property
    def bodies(self):
        return [json.loads(body) for _, body in self.accepted]

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Mailbox(ThreadingTCPServer):
    """An SMTP server that keeps its `messages`."""

    class Session(StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    data = b"".join(iter(self.rfile.readline, b".\r\n"))
                    self.server.messages.append(email.message_from_bytes(data, policy=email.policy.default))
                self.wfile.write(b"250 ok\r\n")

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Session)
        self.messages = []
        self.url = f"mailto://127.0.0.1:{self.server_address[1]}?from=cc2@example.test&to=ops@example.test"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
