"""Files from the Hugging Face Hub."""

import hashlib
import json
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from urchin.data.atomic import write_atomically
from urchin.data.locations import cache_folder
from urchin.errors import UrchinError

_TIMEOUT = 5  # Seconds that the Hub has to answer at all.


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

    patterns = list(patterns or ["*"])
    key = hashlib.sha256(json.dumps([repo_type, repo_id, patterns, revision]).encode()).hexdigest()[:32]
    receipt = cache_folder() / "downloads" / f"{key}.json"
    try:
        # Asked first because `snapshot_download` may wait for ever.
        info = huggingface_hub.HfApi().repo_info(repo_id, repo_type=repo_type, revision=revision, timeout=_TIMEOUT)
        names = [file.rfilename for file in getattr(info, "siblings", None) or ()]
        names = [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]
        if not names:
            raise FileNotFoundError(f"it has no files named {' or '.join(patterns)}")
        folder = huggingface_hub.snapshot_download(
            repo_id, repo_type=repo_type, revision=info.sha, allow_patterns=patterns
        )
        if (files := _all_present(str(folder), names)) is None:
            raise FileNotFoundError("the connection broke off")  # the library then returns what it has
    except Exception as error:  # The library's errors have no common base, and change with its HTTP client.
        if (earlier := _earlier_download(receipt)) is not None:
            return earlier
        raise UrchinError(f"Cannot download {repo_id}: {_cause(error)}. {remedy}") from error
    write_atomically(receipt, json.dumps({"folder": folder, "files": names}))
    return files


def _earlier_download(receipt: Path) -> dict[str, Path] | None:
    try:
        record = json.loads(receipt.read_bytes())
    except (OSError, ValueError):
        return None
    return _all_present(record["folder"], record["files"])


def _all_present(folder: str, names: list[str]) -> dict[str, Path] | None:
    files = {name: Path(folder, name) for name in sorted(names)}
    return files if all(file.is_file() for file in files.values()) else None


def _cause(error: Exception) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return "it is gated, so accept its terms on its page at huggingface.co and run `hf auth login`"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "the Hub has no such repository, or it needs `hf auth login`"
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
