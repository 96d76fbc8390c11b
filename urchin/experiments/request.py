"""What a language run was asked for, and how the same command finds it again."""

import contextlib
from operator import attrgetter
from pathlib import Path

import msgspec

from urchin.errors import UrchinError
from urchin.experiments.presets import DEMO_SETTINGS, PRESETS, TrainConfig
from urchin.models import FlagshipConfig
from urchin.models.checks import check_model
from urchin.models.counts import shapes_of
from urchin.runs.folder import Run

_PRESETS_OF_FORMAT_1 = {
    "carry": (False, True),
    "objective.repeat_penalty": (0.0, PRESETS["tuned"].objective.repeat_penalty),
    "optimiser.beta1": (0.9, 0.7),
    "optimiser.weight_decay": (0.01, 0.1),
    "model.precision": ("bfloat16", "float32"),
}
"""Where those presets differ from today's: the value then, and now."""
_FLAGSHIP_OF_FORMAT_1 = {"batch_size": 128, "accumulate": 4, "optimiser.rate": 0.04, "optimiser.muon": 2.0}
_DEMO_OF_FORMAT_1 = {"model.vocab_size": 4096, "batch_size": 32, "epochs": 8}


class Request(msgspec.Struct, frozen=True):
    """What run.json holds. Text, tokenizer and initial weights stand as fingerprints, so that a change is noticed."""

    settings: TrainConfig
    track: str | None
    train_text: str
    dev_text: str
    tokenizer: str | None
    init_from: str | None = None


def begun_in(out: str | Path) -> tuple[Request, int] | None:
    """The request and the format of the training that `out` holds. `Run.claim` refuses whatever else is there."""
    with contextlib.suppress(UrchinError):
        if (run := Run.open(out)).holds_work():
            return run.config(Request), run.format
    return None


def as_recorded(config: TrainConfig, begun: TrainConfig | None, version: int) -> TrainConfig:
    """`config` as run.json holds it: its model checked, and each choice made, as it was if the run has `begun`."""
    if version > 1 and getattr(config.model, "precision", None) == "bfloat16":  # it rounds in training alone
        config = config.with_settings({"model.precision": "float32", "objective.products": "bfloat16"})
    if begun is not None:
        config = _as_begun(config, begun, version)
    check_model(config.model)
    return msgspec.structs.replace(config, objective=config.objective.chosen_for(shapes_of(config.model)))


def _as_begun(config: TrainConfig, begun: TrainConfig, version: int) -> TrainConfig:
    """`config`, with the choices that the run has already made: by device, or by the presets of its release."""
    kept = {}
    if config.objective.products == "auto":
        kept["objective.products"] = begun.objective.products
    if config.objective.mode == "auto" and begun.objective.mode != "parallel":
        kept["objective.mode"] = begun.objective.mode
    if version == 1:
        changed = dict(_PRESETS_OF_FORMAT_1)
        if isinstance(begun.model, FlagshipConfig):
            now = PRESETS["flagship"]
            changed |= {path: (then, attrgetter(path)(now)) for path, then in _FLAGSHIP_OF_FORMAT_1.items()}
        if begun.model.vocab_size == _DEMO_OF_FORMAT_1["model.vocab_size"]:
            changed |= {path: (_DEMO_OF_FORMAT_1[path], now) for path, now in DEMO_SETTINGS.items()}
        for path, values in changed.items():
            with contextlib.suppress(AttributeError):  # not every architecture has every setting
                if (attrgetter(path)(begun), attrgetter(path)(config)) == values:
                    kept[path] = values[0]
    return config.with_settings(kept)
