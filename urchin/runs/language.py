"""What a language model's run folder holds beside its weights."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import msgspec
import numpy as np
import safetensors.numpy
from jaxtyping import Integer

from urchin.data.atomic import write_atomically
from urchin.data.outputs import output_folder
from urchin.data.tokenizer import Tokenizer, load_tokenizer
from urchin.errors import UrchinError
from urchin.models import ModelConfig
from urchin.models.quantisation import is_quantised, quantise_weights
from urchin.runs.files import read_json, write_json
from urchin.runs.folder import BITS, Run
from urchin.runs.text_model import Score, TextModel
from urchin.runs.weights import load_weights, save_weights

KIND = "language"
COUNTS = "token_counts.safetensors"

Counts = Integer[np.ndarray, " vocab"]


class Description(msgspec.Struct, frozen=True):
    """model.json: the architecture, and the fingerprint of the tokenizer that belongs to it."""

    model: ModelConfig
    tokenizer: str


def describe(run: Run, model: ModelConfig, tokenizer: Tokenizer, counts: Counts | None) -> None:
    """Store the architecture, the tokenizer and the training text's token counts."""
    tokenizer.save(run.path)
    if counts is not None:
        write_atomically(run.path / COUNTS, safetensors.numpy.save({"counts": counts}))
    write_json(run.path / "model.json", Description(model, tokenizer.fingerprint))


def is_described(run: Run) -> bool:
    """Whether `describe` has finished."""
    return (run.path / "model.json").exists()


def read_description(run: Run) -> tuple[ModelConfig, Tokenizer]:
    """The run's architecture and tokenizer."""
    if run.kind != KIND:
        raise UrchinError(
            f"{run.path} holds a {run.kind} run, and this needs a language model. "
            "A time-series run opens with urchin.runs.classifier.load_classifier."
        )
    if not is_described(run):
        raise UrchinError(f"{run.path} has no model.json: it stopped before training began. Run its command again.")
    description, tokenizer = read_json(run.path / "model.json", Description), load_tokenizer(run.path)
    if tokenizer.fingerprint != description.tokenizer:
        raise UrchinError(f"The tokenizer in {run.path} is not the one that its model was trained with. Restore that.")
    return description.model, tokenizer


def save(lm: TextModel, out: str | Path) -> None:
    """Write a model in memory, such as one from your own training loop, as a folder that `urchin.load` opens."""
    with output_folder(out) as folder:
        write_model(lm, folder)


def write_model(lm: TextModel, folder: Path, settings: Mapping[str, Any] = {}) -> Run:
    """Make a run of an empty folder: the model as it is held, and the `settings` that trained it."""
    config = lm.checked_config()
    run = Run.create(folder, KIND, {**settings, BITS: 8} if settings and is_quantised(lm.stored) else settings)
    describe(run, config, lm.tokenizer, lm.token_counts)
    save_weights(run.weights, lm.stored)
    return run


def quantise(lm: TextModel) -> TextModel:
    """`lm` with its matrices and tables rounded to 8 bits, in memory and wherever `save` writes it.

    Its `model` is a plain module with the rounded values, so it goes wherever the original does.
    """
    return dataclasses.replace(lm, model=quantise_weights(lm.stored), checkpoints={})


def dev_figures(score: Score) -> dict[str, Any]:
    """What a run's summary says of its dev text's score."""
    return {
        "dev_bits_per_byte": score.bits_per_byte,
        "dev_nats_per_token": score.nats_per_token,
        "dev_perplexity": score.perplexity,
        "dev_tokens": score.tokens,
        "dev_files": score.files,
        "lossless_tokenizer": score.lossless,
    }


def load_text_model(path: str | Path, checkpoint: str | None = None) -> TextModel:
    """A run's final model, or that of a checkpoint such as `chck_10M` or `step_500`."""
    run = Run.open(path)
    config, tokenizer = read_description(run)
    like = eqx.filter_eval_shape(lambda: config.build(jax.random.key(0)))
    counts = safetensors.numpy.load_file(run.path / COUNTS)["counts"] if (run.path / COUNTS).exists() else None
    if checkpoint is None and run.weights.exists():
        earlier = {name: partial(load_text_model, run.path, name) for name in run.milestones()}
        return TextModel(load_weights(run.weights, like), tokenizer, config, counts, earlier, run)
    saved = run.milestones() + run.resumable()
    if checkpoint is None or checkpoint not in saved:
        problem = (
            f"no checkpoint {checkpoint}" if checkpoint else "no final weights: run its command again to finish it"
        )
        raise UrchinError(f"{run} has {problem}. Its checkpoints: {', '.join(saved) or 'none'}.")

    from urchin.runs.checkpoints import load_checkpoint  # Orbax is slow to import

    within = "model." if checkpoint in run.resumable() else ""
    model = load_checkpoint(run.checkpoint(checkpoint), like, within)
    return TextModel(model, tokenizer, config, counts, run=run, checkpoint=checkpoint)
