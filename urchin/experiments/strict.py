"""The first and last steps of a run for a Strict track: choosing its text, and evaluating and reporting it."""

from pathlib import Path

from urchin.data.corpus import Corpus, open_corpus
from urchin.data.demo import demo_corpus
from urchin.data.tracks import Track

DEMO_SETTINGS = {"model.vocab_size": 4096, "epochs": 8}
"""What suits the small text of `--demo`."""


def choose_text(track: Track, data: Path | None, dev: Path | None, demo: bool) -> tuple[Corpus, Corpus | None]:
    """The training text (the demo's, the user's, or else the track's own), and the dev text if one is named."""
    dev_text = None if dev is None else open_corpus(dev)
    if demo:
        return demo_corpus(), dev_text
    return track.official_corpus() if data is None else open_corpus(data), dev_text
