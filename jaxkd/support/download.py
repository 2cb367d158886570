"""Fetching archives and weights, and saying what to do when that is not possible."""

import hashlib
from pathlib import Path

import filelock
import huggingface_hub.constants
import huggingface_hub.errors
import requests
from tqdm import tqdm

from jaxkd.support.errors import Refusal

_TIMEOUT = (4, 120)  # seconds to connect, and between bytes


class Absent(Refusal):
    """The server answered, and has no such file."""


def _unreachable(url: str, error: Exception, mend: str) -> Refusal:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status == 401 or isinstance(error, huggingface_hub.errors.GatedRepoError):
        return Refusal(
            f"{url} is gated or private, or the name is wrong (HTTP {status}). Accept its licence on its Hugging Face "
            f"page and set HF_TOKEN to a token of that account, or {mend}."
        )
    cause = f"HTTP {status}" if status else type(error).__name__
    kind = Absent if status in (403, 404) else Refusal
    return kind(f"Cannot download {url} ({cause}). Run again, or fetch it another way and {mend}.")


def fetch(url: str, target: Path, checksum: str | None, mend: str) -> Path:
    """Downloads once, going on from where a broken download stopped. `checksum` is like `sha256:…`."""
    partial = target.with_name(target.name + ".partial")
    with filelock.FileLock(target.with_name(target.name + ".lock")):
        if target.exists():
            return target
        try:
            _stream(url, partial)
        except requests.RequestException as error:
            raise _unreachable(url, error, mend) from None
        if checksum:
            algorithm, expected = checksum.split(":")
            with partial.open("rb") as file:
                found = hashlib.file_digest(file, algorithm).hexdigest()
            if found != expected:
                partial.unlink()
                raise Refusal(f"{url} arrived with the wrong {algorithm} checksum. Run again, or fetch it and {mend}.")
        return partial.replace(target)


def _stream(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            return  # all of it is here
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        total = have + int(response.headers.get("Content-Length", 0))
        bar = tqdm(desc=url.rpartition("/")[2], initial=have, total=total, unit="B", unit_scale=True)
        with bar, partial.open("ab" if have else "wb") as file:
            for chunk in response.iter_content(1 << 16):
                bar.update(file.write(chunk))


def from_hub(repository: str, name: str, mend: str) -> Path:
    """A file of a Hugging Face repository. A cached copy is used without asking the network."""
    url = f"{huggingface_hub.constants.ENDPOINT}/{repository}/resolve/main/{name}"
    try:
        cached = huggingface_hub.try_to_load_from_cache(repository, name)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:
            raise Absent(f"{url} does not exist. Check the name, or {mend}.")
        if not huggingface_hub.is_offline_mode():
            requests.head(url, timeout=_TIMEOUT)  # with no network, the hub's client retries for a long time
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        raise _unreachable(url, error, mend) from None
