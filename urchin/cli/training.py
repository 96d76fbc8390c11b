"""The options of every command that trains a language model."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

import urchin
from urchin.cli.options import Count, Positive, Seed, Settings, given
from urchin.errors import UrchinError

if TYPE_CHECKING:
    from urchin.babylm.corpora import Text
    from urchin.data.tokenizer import Tokenizer
    from urchin.experiments.presets import TrainConfig
    from urchin.runs.text_model import TextModel
    from urchin.training import Placement


@Parameter(name="*", group="Training")
@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The options of a command that has the parameter `training: TrainingOptions = TrainingOptions()`.

    Args:
        preset: The model and how it trains: paper, tuned, flagship, events, dense, spikegpt, rwkv, transformer,
            tied_transformer, gru, or one that an imported module has added to urchin.PRESETS. By default, tuned, or
            the settings of --init-from.
        mode: How regions run in training; fused needs a GPU. By default, the fastest here, or as published for paper.
        loss: The training loss. Reported losses are exact with either.
        epochs: Passes over the text. By default, 10.
        tokens: Train on this many tokens instead, with a schedule that long.
        seed: The random seed. By default, 0.
        tokenizer: A SentencePiece model or tokenizer.json. By default one is trained on the text.
        init_from: Start from the weights and the tokenizer of this run, export or hf://owner/name.
        init_checkpoint: Take this checkpoint of --init-from, such as chck_10M, not its final weights.
        tracker: Also send the metrics to TensorBoard, in RUN/tensorboard/, or to Weights & Biases.
        eval_data: End with the whole evaluation, from the folder that holds full_eval/ or multilingual/.
        devices: Split each batch over this many devices. By default, 1.
        distributed: Join the other hosts of a cluster job through jax.distributed, and use all their devices.
    """

    preset: str | None = None
    mode: Literal["serial", "parallel", "fused"] | None = None
    loss: Literal["exact", "sampled"] | None = None
    epochs: Positive | None = None
    tokens: Count | None = None
    seed: Seed | None = None
    settings: Settings = None
    tokenizer: Path | None = None
    init_from: str | None = None
    init_checkpoint: str | None = None
    tracker: Literal["tensorboard", "wandb"] | None = None
    eval_data: Path | None = None
    devices: Count | None = None
    distributed: bool = False

    def config(self, defaults: dict[str, Any] | None = None) -> "TrainConfig":
        """The preset, changed by `defaults` and then by the options."""
        from urchin.experiments.continuation import settings_of
        from urchin.experiments.presets import PRESETS

        if self.preset not in (None, *PRESETS):
            raise UrchinError(f"There is no preset {self.preset!r}. Choose among: {', '.join(PRESETS)}.")
        if self._initial and not self.preset:
            preset = settings_of(self._initial)
        else:
            preset = PRESETS[self.preset or "tuned"].with_settings(defaults or {})
        objective = {f"objective.{name}": value for name, value in given(mode=self.mode, loss=self.loss).items()}
        named = objective | given(epochs=self.epochs, tokens=self.tokens, seed=self.seed)
        return preset.with_settings(named | (self.settings or {}))

    def given_tokenizer(self) -> "Tokenizer | None":
        """That of --tokenizer, or else of --init-from."""
        return urchin.load_tokenizer(self.tokenizer) if self.tokenizer else self._initial and self._initial.tokenizer

    @contextmanager
    def arguments(self, out: Path) -> Iterator[dict[str, Any]]:
        """What the options tell `urchin.pretrain`: the folder, the devices, the initial model and the tracker."""
        from urchin.training import trackers

        if self.tracker:
            trackers.package_of(self.tracker)
        with ExitStack() as stack:
            opened = []

            def track(step: int, row: dict[str, float]) -> None:
                if not opened:  # only now is the folder known to be this run's, and this host the one that logs
                    if self.tracker == "tensorboard":
                        opened.append(stack.enter_context(trackers.tensorboard(out / "tensorboard")))
                    else:
                        opened.append(stack.enter_context(trackers.wandb(name=out.name, folder=out)))
                opened[0](step, row)

            callbacks = [track] if self.tracker else []
            yield {"out": out, "placement": self._placement, "init_from": self._initial, "callbacks": callbacks}

    def train(self, out: Path, config: "TrainConfig", text: "Text", track: str) -> None:
        """The rest of a command: train, evaluate, write the report, and print the main figures."""
        from urchin.data.tracks import TRACKS

        suite = urchin.babylm.MULTILINGUAL if track == "multilingual" else urchin.babylm.STRICT
        if self.eval_data:
            suite.require_data(self.eval_data)
        with self.arguments(out) as arguments:
            arguments |= {"tokenizer": self.given_tokenizer(), "track": TRACKS[track], "official": text.official}
            run = urchin.train_language_model(train=text.train, dev=text.dev, config=config, **arguments)
        if self.eval_data:
            print(urchin.babylm.write_submission(urchin.load(run.path), suite, self.eval_data), end="\n\n")
        urchin.write_report(run)
        summary = run.summary()
        lossy = "" if summary["lossless_tokenizer"] else " (flattered by a lossy tokenizer)"
        print(
            f"Dev text: {summary['dev_bits_per_byte']:.4f} bits per byte{lossy}, "
            f"{summary['dev_nats_per_token']:.4f} nats per token, "
            f"perplexity {math.exp(min(summary['dev_nats_per_token'], 700)):,.1f}.\n"
            f"{summary['parameters']:,} parameters, {summary['tokens']:,} tokens "
            f"at {summary['tokens_per_second']:,.0f} a second.",
            *summary["notes"],
            f"The run is in {run.path}. Open report.html there.",
            sep="\n",
        )

    @cached_property
    def _placement(self) -> "Placement":
        from urchin.training import Placement

        if self.distributed and self.devices:
            raise UrchinError("--distributed uses every device of the job: drop --devices.")
        return Placement.of_cluster() if self.distributed else Placement(self.devices or 1)

    @cached_property
    def _initial(self) -> "TextModel | None":
        _ = self._placement  # a cluster must be joined before JAX computes anything
        if self.init_checkpoint and not self.init_from:
            raise UrchinError("--init-checkpoint names a checkpoint of --init-from RUN. Give that too.")
        return urchin.load(self.init_from, self.init_checkpoint) if self.init_from else None
