"""Data sets on the Hugging Face Hub whose terms the user has yet to accept."""

import sys
from collections.abc import Iterable
from functools import partial

from urchin.data import hub


def name_gated(repositories: Iterable[str]) -> None:
    """Say which of these are closed to the user, all at once and before a long download meets the first."""
    from huggingface_hub import HfApi, errors

    pages = []
    for repo_id in dict.fromkeys(repositories):
        try:
            hub.ask(partial(HfApi().auth_check, repo_id, repo_type="dataset"))
        except errors.GatedRepoError:
            pages.append(f"https://huggingface.co/datasets/{repo_id}")
        except errors.RepositoryNotFoundError:
            continue
        except Exception:  # The Hub is out of reach. The download says why, or finds an earlier copy.
            break
    if pages:
        advice = "These data sets are gated. Accept the terms on each one's page, and run `hf auth login`:"
        print(advice, *pages, sep="\n  ", file=sys.stderr)
