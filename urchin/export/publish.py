"""Pushing an exported folder to the Hugging Face Hub."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import huggingface_hub
from huggingface_hub.utils import validate_repo_id

from urchin.data import hub
from urchin.errors import UrchinError
from urchin.export.huggingface import FILES
from urchin.runs.exported import checkpoint_names

_COMMIT_TIMEOUT = 60  # Seconds, which is what the Hub allows itself.


def require_login(repo_id: str) -> None:
    """Refuse at once, without the network, what would make `push` fail."""
    if repo_id.removeprefix(hub.SCHEME).count("/") != 1:
        raise UrchinError(f"{repo_id!r} is not a repository's id. Write it as OWNER/NAME.")
    with _explained(repo_id):
        validate_repo_id(repo_id.removeprefix(hub.SCHEME))
    if huggingface_hub.get_token() is None:
        raise UrchinError("Pushing needs a token that may write. Run `hf auth login`, or set HF_TOKEN.")


def push(folder: Path, repo_id: str) -> list[str]:
    """Commit each checkpoint to the branch of its name, and the final model to `main`. Return the branches.

    A new repository is public, as the challenge requires. Only the files of an export are sent.
    """
    require_login(repo_id)
    repo_id, api, checkpoints = repo_id.removeprefix(hub.SCHEME), huggingface_hub.HfApi(), checkpoint_names(folder)

    def commit(branch: str) -> None:
        source = folder if branch == "main" else folder / branch
        additions = [huggingface_hub.CommitOperationAdd(name, source / name) for name in FILES]
        api.create_commit(repo_id, additions, revision=branch, commit_message=f"Add the model of {branch}")

    with _explained(repo_id):
        hub.ask(partial(api.create_repo, repo_id, private=False, exist_ok=True))
        present = [branch.name for branch in hub.ask(partial(api.list_repo_refs, repo_id)).branches]
    if stale := [name for name in present if name.startswith("chck_") and name not in checkpoints]:
        raise UrchinError(
            f"{repo_id} has the branch {stale[0]} of another run. Delete it, or push to a new repository."
        )
    # A new branch starts as a copy of main. With main last, a broken push cannot pass it off as a checkpoint.
    for branch in (*checkpoints, "main"):
        print(f"Pushing {branch}.", file=sys.stderr)
        with _explained(repo_id):
            if branch not in present:
                hub.ask(partial(api.create_branch, repo_id, branch=branch, exist_ok=True))
            hub.ask(partial(commit, branch), _COMMIT_TIMEOUT)
    return [*checkpoints, "main"]


@contextmanager
def _explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The library's errors have no common base, and change with its HTTP client.
        raise UrchinError(
            f"Cannot push to {repo_id}: {' '.join(str(error).split())[:300]} "
            "The local files are intact: check the name, the token and the connection, then repeat the command."
        ) from error
