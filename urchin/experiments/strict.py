"""Training for a Strict track, from paths."""

from pathlib import Path

from urchin.data.corpus import open_corpus
from urchin.data.demo import demo_corpus
from urchin.data.tokenizer import load_tokenizer
from urchin.data.tracks import TRACKS
from urchin.experiments.language import train_language_model
from urchin.experiments.presets import TrainConfig
from urchin.runs.folder import Run
from urchin.training import Placement

DEMO_SETTINGS = {"model.vocab_size": 4096, "batch_size": 32, "epochs": 8}
"""What suits the small text of `--demo`."""


def train_strict(
    out: Path | None,
    config: TrainConfig,
    track: str = "strict-small",
    data: Path | None = None,
    dev: Path | None = None,
    demo: bool = False,
    tokenizer: Path | None = None,
    placement: Placement = Placement(),
) -> Run:
    """Train on the demo's text, `data`, or else the track's own corpus. `out` defaults to a folder in runs/."""
    given = None if tokenizer is None else load_tokenizer(tokenizer)
    dev_text = None if dev is None else open_corpus(dev)
    text = demo_corpus() if demo else open_corpus(data) if data else TRACKS[track].official_corpus()
    return train_language_model(
        out or Path("runs", "demo" if demo else track),
        text,
        dev_text,
        config,
        tokenizer=given,
        track=TRACKS[track],
        official=not (demo or data),
        placement=placement,
    )
