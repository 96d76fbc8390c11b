"""Word-level perplexity on the Penn Treebank, as it is published: Mikolov's 10,000 words, with each line's end scored
and the state carried through the whole file. Settings are chosen on `valid`.
"""

import gzip
import math
from pathlib import Path

import numpy as np

import urchin
from urchin.analysis.activity import sample_windows
from urchin.analysis.operations import count_operations
from urchin.cli import run_command
from urchin.cli.options import Settings
from urchin.data.cache import TokenStream
from urchin.experiments.language import plan_training, training_batches
from urchin.inference.scoring import score_stream
from urchin.models import count_parameters
from urchin.runs.folder import Run
from urchin.training import fit

END = "<eos>"
SMALL_TEXT = {
    "batch_size": 32,
    "length": 64,
    "epochs": 10,
    "model.routes": 1,
    "model.dropout": 0.08,
    "optimiser.weight_decay": 0.2,
}
"""The text has a seventeenth of the tokens that the presets are made for."""


def words_of(file: Path) -> list[str]:
    """A file's words, with one for each line's end."""
    return gzip.decompress(file.read_bytes()).decode().replace("\n", f" {END} ").split()


def main(data: Path, /, *, preset: str = "events", out: Path = Path("runs/ptb"), settings: Settings = None) -> None:
    """Train a preset, and print its perplexities and its operations a token.

    Args:
        data: The folder of train.txt.gz, valid.txt.gz and test.txt.gz.
        preset: The model and how it trains.
        out: The run folder. The same command resumes it.
    """
    texts = {name: words_of(data / f"{name}.txt.gz") for name in ("train", "valid", "test")}
    ids = {word: number for number, word in enumerate(dict.fromkeys(texts["train"]))}
    train, valid, test = (
        TokenStream(np.array([ids[word] for word in words]), np.zeros(1, int), (), len(words), len(ids), ids[END])
        for words in texts.values()
    )
    config = urchin.PRESETS[preset].with_settings(SMALL_TEXT | {"model.vocab_size": len(ids)} | (settings or {}))
    start, step, steps = plan_training(config, config.model, train.counts(), text=train.tokens)
    with Run.claim(out, "ptb", config) as run:
        each = config.batch_size * config.length
        model = fit(run, start, step, training_batches(config, train), steps, tokens_per_step=each).model
    for name, stream in (("valid", valid), ("test", test)):
        (scored,) = score_stream(model, [stream.window(0, len(stream))])
        print(f"{name}: perplexity {math.exp(scored.nats.mean()):.1f} over {len(stream):,} words")
    cost = count_operations(model, *sample_windows(test))
    print(f"{count_parameters(model):,} parameters")
    print(f"{cost.effective_acs:,.0f} additions and {cost.effective_macs:,.0f} multiply-adds a word")


if __name__ == "__main__":
    run_command(main)
