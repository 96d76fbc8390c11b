from pathlib import Path

import urchin
from urchin.cli.options import Run


def main(run: Run, /, *, data: Path, out: Path, push: str | None = None, no_finetune: bool = False) -> None:
    """Gather a BabyLM entry: the model folder, its checkpoints and the leaderboard's files.

    It scores whatever is not scored yet, and lists what is missing. Nothing is sent anywhere without --push.

    Args:
        data: The folder that holds full_eval/.
        out: A new folder, or an earlier entry of this run.
        push: Publish main and each checkpoint's branch to this Hugging Face repository, OWNER/NAME.
        no_finetune: Take only the tasks that are already fine-tuned.
    """
    from urchin.babylm.submission import entry_problems
    from urchin.experiments.submit import gather_entry
    from urchin.export import publish

    if push is not None:
        publish.require_login(push)
    lm = urchin.load(run)
    results = gather_entry(lm, data, out, finetune=not no_finetune)
    problems = [f"- {problem}" for problem in entry_problems(lm, results)]
    print(results, "", "The entry is not complete:" if problems else "The entry is complete.", *problems, sep="\n")
    print(f"\nThe model: {out / 'model'}", flush=True)
    if push is None:
        print("Nothing was pushed. Edit the model's README.md, then repeat this command with --push OWNER/NAME.")
    else:
        print(f"Pushed {len(publish.push(out / 'model', push))} branches to {push}.")
