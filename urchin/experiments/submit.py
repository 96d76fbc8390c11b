"""Gather a BabyLM entry: the exported model and the leaderboard's files."""

from dataclasses import replace
from pathlib import Path

from urchin.babylm.submission import track_suite, write_submission
from urchin.data.outputs import check_folder, write_output
from urchin.errors import UrchinError
from urchin.evaluation.cache import checkpoint_fingerprints
from urchin.evaluation.results import Results
from urchin.export.huggingface import FILES, export_huggingface
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel
from urchin.runs.weights import weights_fingerprint


def gather_entry(lm: TextModel, data: Path, out: Path, *, finetune: bool = True) -> Results:
    """Export to `out/model`, score what is not scored yet, and copy the leaderboard's files to `out`.

    Args:
        lm: The final model of a run, whose summary names its track.
        data: The folder that holds `full_eval/`.
        out: A new folder, or an earlier entry of this model, whose export and edited card are then kept.
        finetune: False takes only the tasks that are already fine-tuned.
    """
    suite, folder = track_suite(lm), out / "model"
    suite.require_data(data)
    if not folder.exists():
        check_folder(out)
        export_huggingface(lm, folder)
    # What would be pushed must open, and be what is scored.
    whole = all((folder / checkpoint / name).is_file() for checkpoint in ("", *lm.checkpoints) for name in FILES)
    if not whole or _all_weights(load(folder)) != _all_weights(lm):
        raise UrchinError(f"{folder} is not a whole export of this model. Choose a new folder with --out.")
    results = write_submission(lm, suite, data, finetune=finetune, out=None if lm.run else out / "evaluation")
    for file in results.files:
        write_output(out / file.name, file.read_bytes())
    return replace(results, files=tuple(out / file.name for file in results.files))


def _all_weights(lm: TextModel) -> dict[str, str]:
    return {"main": weights_fingerprint(lm.model)} | checkpoint_fingerprints(lm)
