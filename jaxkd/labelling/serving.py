"""Starts the page's server, on this machine's loopback alone."""

import contextlib
import logging
import secrets
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path

import threadpoolctl
import waitress

from jaxkd.config.loading import ConfigSource, load_config
from jaxkd.labelling.project import Project
from jaxkd.labelling.routes import make_app
from jaxkd.labelling.session import Session
from jaxkd.slides.finding import Inputs
from jaxkd.support import guard
from jaxkd.support.errors import Refusal
from jaxkd.support.threads import CORES

_HOST = "127.0.0.1"


def label(
    inputs: Inputs,
    out: str | Path,
    annotations: str | Path | None = None,
    labelled: Sequence[str | Path] = (),
    size: int | None = None,
    target_mpp: float | None = None,
    mpp: float | None = None,
    kind: str | None = None,
    config: ConfigSource = "fewshot",
    browser: bool = True,
    port: int = 0,
) -> None:
    """Prints the page's address, and serves it until Ctrl-C."""
    out, token = Path(out).expanduser().absolute(), secrets.token_urlsafe(24)
    if not 0 <= port <= 65535:
        raise Refusal(f"--port is {port}. Set it from 1024 to 65535.")
    with guard.locked(out, wait=False, task="-label"):
        project = Project.opened(inputs, out, load_config(config), annotations, labelled, size, target_mpp, mpp, kind)
        session = Session(project)
        try:
            app = make_app(session, token)
            server = waitress.create_server(app, host=_HOST, port=port, threads=8, max_request_body_size=1 << 20)
        except OSError as error:
            raise Refusal(f"Port {port} cannot be used: {error.strerror}. Choose another --port.") from None
        address = f"http://{_HOST}:{server.effective_port}/{token}/"
        with contextlib.closing(server), _responsive(), session.running(), _opened(address, out, browser):
            print(f"{address}\nEach label is saved at once in {out}. Ctrl-C stops.", flush=True)
            server.run()


@contextlib.contextmanager
def _responsive() -> Iterator[None]:
    """Leaves the page a share of the cores, and of Python's lock, while heads are solved. It has no use for the log."""
    import scipy.linalg  # noqa: F401 (only a library that is loaded can be limited)

    interval, logs = sys.getswitchinterval(), [logging.getLogger(name) for name in ("jaxkd.fewshot", "waitress.queue")]
    sys.setswitchinterval(0.0005)
    for each in logs:
        each.setLevel(logging.ERROR)
    try:
        with threadpoolctl.threadpool_limits(max(1, CORES // 2), "blas"):
            yield
    finally:
        sys.setswitchinterval(interval)
        for each in logs:
            each.setLevel(logging.NOTSET)


@contextlib.contextmanager
def _opened(address: str, out: Path, browser: bool) -> Iterator[None]:
    """Through a private file, since other users of a machine can read a command's arguments."""
    (file := out / "open.html").unlink(missing_ok=True)
    if browser:
        file.touch(0o600)
        file.write_text(f'<meta http-equiv="refresh" content="0; url={address}"><a href="{address}">jaxkd</a>')
        threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
