"""The options of every command that trains a language model."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

import urchin
from urchin.cli.options import Count, Positive, Seed, Settings, given
from urchin.errors import UrchinError

if TYPE_CHECKING:
    from urchin.babylm.corpora import Text
    from urchin.experiments.presets import TrainConfig
    from urchin.training import Placement


@Parameter(name="*", group="Training")
@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The options of a command that has the parameter `training: TrainingOptions = TrainingOptions()`.

    Args:
        preset: The model and how it trains: paper, tuned, flagship, spikegpt, rwkv, transformer, gru, or one that an
            imported module has added to urchin.PRESETS.
        mode: How regions run in training; fused needs a GPU. By default, as in the preset.
        loss: The training loss. Reported losses are exact with either.
        epochs: Passes over the text. By default, 10.
        tokens: Train on this many tokens instead, with a schedule that long.
        seed: The random seed. By default, 0.
        tokenizer: A SentencePiece model or tokenizer.json. By default one is trained on the text.
        eval_data: End with the whole evaluation, from the folder that holds full_eval/ or multilingual/.
        devices: Split each batch over this many devices. By default, 1.
        distributed: Join the other hosts of a cluster job through jax.distributed, and use all their devices.
    """

    preset: str = "tuned"
    mode: Literal["serial", "parallel", "fused"] | None = None
    loss: Literal["exact", "sampled"] | None = None
    epochs: Positive | None = None
    tokens: Count | None = None
    seed: Seed | None = None
    settings: Settings = None
    tokenizer: Path | None = None
    eval_data: Path | None = None
    devices: Count | None = None
    distributed: bool = False

    def config(self, defaults: dict[str, Any] | None = None) -> "TrainConfig":
        """The preset, changed by `defaults` and then by the options."""
        from urchin.experiments.presets import PRESETS

        if self.preset not in PRESETS:
            raise UrchinError(f"There is no preset {self.preset!r}. Choose among: {', '.join(PRESETS)}.")
        objective = {f"objective.{name}": value for name, value in given(mode=self.mode, loss=self.loss).items()}
        named = objective | given(epochs=self.epochs, tokens=self.tokens, seed=self.seed)
        return PRESETS[self.preset].with_settings((defaults or {}) | named | (self.settings or {}))

    def placement(self) -> "Placement":
        """The devices that the options ask for. Call it before JAX computes anything."""
        import jax

        if self.distributed:
            jax.distributed.initialize()

        from urchin.training import Placement

        return Placement(self.devices or (jax.device_count() if self.distributed else 1))

    def train(self, out: Path, config: "TrainConfig", text: "Text", track: str) -> None:
        """The rest of a command: train, evaluate, write the report, and print the main figures."""
        from urchin.data.tracks import TRACKS
        from urchin.training.devices import is_first_host

        babylm, tokenizer = urchin.babylm, self.tokenizer and urchin.load_tokenizer(self.tokenizer)
        suite = babylm.MULTILINGUAL if track == "multilingual" else babylm.STRICT
        if self.eval_data:
            suite.require_data(self.eval_data)
        options = {"tokenizer": tokenizer, "track": TRACKS[track], "official": text.official}
        run = urchin.train_language_model(out, text.train, text.dev, config, placement=self.placement(), **options)
        if not is_first_host():
            return
        if self.eval_data:
            print(babylm.write_submission(urchin.load(run.path), suite, self.eval_data), end="\n\n")
        urchin.write_report(run)
        summary = run.summary()
        lossy = "" if summary["lossless_tokenizer"] else " (flattered by a lossy tokenizer)"
        print(
            f"Dev text: {summary['dev_bits_per_byte']:.4f} bits per byte{lossy}, "
            f"{summary['dev_nats_per_token']:.4f} nats per token.\n"
            f"{summary['parameters']:,} parameters, {summary['tokens']:,} tokens "
            f"at {summary['tokens_per_second']:,.0f} a second.",
            *summary["notes"],
            f"The run is in {run.path}. Open report.html there.",
            sep="\n",
        )
