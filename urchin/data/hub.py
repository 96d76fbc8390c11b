"""Files from the Hugging Face Hub."""

import hashlib
import json
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from urchin.data.atomic import write_atomically
from urchin.data.locations import cache_folder
from urchin.errors import UrchinError

SCHEME = "hf://"
TIMEOUT = 10
"""Seconds for which the Hub may stay silent."""
_WAITS = (1, 2, 4, 8, 16, 32)
_LONGEST_WAIT = 300  # The Hub counts requests over five minutes.
_BUSY = (408, 429, 500, 502, 503, 504)

Answer = TypeVar("Answer")


def download(
    repo_id: str,
    patterns: Sequence[str] | None = None,
    *,
    repo_type: Literal["dataset", "model"] = "dataset",
    revision: str | None = None,
    remedy: str = "Try again later.",
) -> dict[str, Path]:
    """A repository's files by name, in order. Without a connection, an earlier whole download will do.

    They lie in the Hub's cache, among whatever else was ever fetched from there, so their folder is not to be read.

    Args:
        repo_id: Such as `BabyLM-community/babylm-nld`.
        patterns: Shell patterns of the files to fetch, in which `*` also matches `/`. By default, all files.
        repo_type: The kind of repository.
        revision: A branch, in place of `main`.
        remedy: What to tell the user if the download fails.
    """
    import huggingface_hub

    patterns, api = list(patterns or ["*"]), huggingface_hub.HfApi()
    source = f"{repo_id} at {revision}" if revision else repo_id
    key = hashlib.sha256(json.dumps([repo_type, source, patterns]).encode()).hexdigest()[:32]
    receipt = cache_folder() / "downloads" / f"{key}.json"
    try:
        commit = ask(partial(api.repo_info, repo_id, repo_type=repo_type, revision=revision)).sha
        names = ask(partial(api.list_repo_files, repo_id, repo_type=repo_type, revision=commit))  # every page of them
        names = sorted(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
        if not names:
            raise FileNotFoundError(f"it has no files named {' or '.join(patterns)}")
        fetch = partial(huggingface_hub.hf_hub_download, repo_id, repo_type=repo_type, revision=commit)
        with ThreadPoolExecutor(8) as pool:
            paths = list(pool.map(lambda name: _with_retries(partial(fetch, name)), names))  # it has its own timeouts
    except Exception as error:  # The library's errors have no common base, and change with its HTTP client.
        if (earlier := _earlier_download(receipt)) is not None:
            return earlier
        raise UrchinError(f"Cannot download {source}: {cause(error)}. {remedy}") from error
    folder = Path(str(paths[0])).parents[names[0].count("/")]
    write_atomically(receipt, json.dumps({"folder": str(folder), "files": names}))
    return {name: folder / name for name in names}


def ask(call: Callable[[], Answer], timeout: float = TIMEOUT) -> Answer:
    """Make a call of the Hub's client, and repeat it while the Hub is busy. No request waits past `timeout`."""
    from huggingface_hub import get_session

    def attempt() -> Answer:
        # Most of the client's calls take no timeout, and by default wait for ever.
        session: Any = get_session()
        request = session.request
        session.request = lambda *arguments, **options: request(*arguments, **options | {"timeout": timeout})
        try:
            return call()
        finally:
            session.request = request

    return _with_retries(attempt)


def _with_retries(call: Callable[[], Answer]) -> Answer:
    """A busy Hub gets growing waits, or those that it asks for. One that does not answer gets one more try."""
    for tries, wait in enumerate(_WAITS):
        try:
            return call()
        except Exception as error:
            response = getattr(error, "response", None)
            response = getattr(error.__cause__, "response", None) if response is None else response
            if response is None and tries == 0:
                time.sleep(wait)
                continue
            if response is None or response.status_code not in _BUSY:
                raise
            seconds = min(_wait_asked_for(response) or wait, _LONGEST_WAIT)
            print(f"The server answered {response.status_code}. Trying again in {seconds} s.", file=sys.stderr)
            time.sleep(seconds)
    return call()


def _wait_asked_for(response: Any) -> int:
    """Seconds, from `Retry-After: 30` or, past a rate limit, from `RateLimit: "api";r=0;t=30`. Otherwise zero."""
    if (seconds := response.headers.get("Retry-After", "")).isdecimal():
        return int(seconds)
    found = re.search(r"r\s*=\s*0\s*;\s*t\s*=\s*(\d+)", response.headers.get("RateLimit", ""))
    return int(found[1]) if found else 0


def _earlier_download(receipt: Path) -> dict[str, Path] | None:
    try:
        record = json.loads(receipt.read_bytes())
    except (OSError, ValueError):
        return None
    files = {name: Path(record["folder"], name) for name in sorted(record["files"])}
    return files if all(file.is_file() for file in files.values()) else None


def cause(error: Exception) -> str:
    """Why a request failed, in a line."""
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "it is gated, so accept its terms on its page at huggingface.co and run `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "the Hub has no such repository, or it needs `hf auth login`"
    if isinstance(error, errors.RevisionNotFoundError):
        return "it has no such branch"
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
