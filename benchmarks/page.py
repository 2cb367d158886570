"""Starts `jaxkd label`, and a real Chromium to use it with. The tests share this."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from typing import Any

from playwright.sync_api import Browser, sync_playwright

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, *arguments: object) -> None:
        command = [sys.executable, "-m", "jaxkd", "label", "--no-browser", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().strip()
        assert self.address, "jaxkd label did not start"

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.communicate()

    def fetch(self, path: str, body: object = None, **headers: str) -> bytes:
        content = None if body is None else json.dumps(body).encode()
        url = path if path.startswith("http") else self.address + path
        with _DIRECT.open(
            urllib.request.Request(url, content, {"Content-Type": "application/json"} | headers)
        ) as reply:
            return reply.read()

    def ask(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(f"api/{path}", body))

    def wait(self, holds: Callable[[Any], object], seconds: float = 600) -> Any:
        """For a state of which this holds."""
        deadline = time.monotonic() + seconds
        while not holds(state := self.ask("state")):
            assert time.monotonic() < deadline, state
            time.sleep(0.2)
        return state


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """The one that CHROMIUM names, or that is on the path, or else Playwright's own."""
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    with sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or next(filter(None, found), None)
        with contextlib.closing(playwright.chromium.launch(executable_path=path)) as browser:
            yield browser
