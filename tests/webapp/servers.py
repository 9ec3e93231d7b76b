"""A real `cc2 serve` in a process of its own."""

import os
import re
import subprocess
import sys
import time
from urllib.parse import urlencode, urlsplit

import httpx

TOKEN = "open-sesame"


class Server:
    def __init__(self, store, *options, port=0, token=TOKEN, command=(sys.executable, "-m", "cc2")):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CC2_")}
        self.process = subprocess.Popen(
            [*command, "serve", "--store", str(store), "--port", str(port), *map(str, options)],
            env=environment | ({"CC2_TOKEN": token} if token else {}),
            stdout=subprocess.PIPE,
            text=True,
        )
        self.printed = next(line.split()[-1] for line in self.process.stdout if line.startswith("Dashboard:"))
        self.address = f"{self.printed}?{urlencode({'token': token})}" if token else self.printed
        self.port = urlsplit(self.address).port
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = self.client(authorization=f"Bearer {token}")

    def client(self, **headers):
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)

    def signed_in(self):
        """A client with the cookie, and the CSRF field that its forms carry."""
        client = self.client()
        client.get(self.address)
        return client, {"_csrf_token": re.search(r'"_csrf_token" value="(\w+)"', client.get("/playground").text)[1]}

    def stop(self):
        self.api.close()
        self.process.terminate()
        self.process.communicate(timeout=30)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.stop()


def eventually(read):
    """The first true value that `read` gives."""
    deadline = time.monotonic() + 60
    while not (value := read()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return value
