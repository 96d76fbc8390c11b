"""Whether trained models hold up beyond their training window: in long samples, and on whole documents."""

from pathlib import Path

import jax
import numpy as np

import urchin
from benchmarks.report import table
from urchin.cli import run_command
from urchin.cli.options import Count
from urchin.data.cache import tokenize
from urchin.inference.generation import generate
from urchin.scaling.cells import loss_in_windows

LOOP = 64
"""A sample loops if so many tokens in a row repeat a pattern of up to `PERIOD` tokens."""
PERIOD = 4


def longest_repeat(tokens: np.ndarray) -> int:
    """The most tokens in a row that each equal the token a fixed period before them."""
    breaks = (np.flatnonzero(np.r_[True, tokens[n:] != tokens[:-n], True]) for n in range(1, PERIOD + 1))
    return max(int(np.diff(places).max()) - 1 for places in breaks)


def main(runs: list[Path], /, *, dev: Path | None = None, words: Count = 30_000, seeds: int = 20) -> None:
    """Count the samples of 4,096 tokens that loop, and score dev text as documents and in training windows.

    Args:
        runs: Finished run folders.
        dev: The text to score.
        words: The most of it to take.
        seeds: Samples from each model.
    """
    text, rows = dev and urchin.open_corpus(dev).trim(words), []
    for run in runs:
        lm, losses = urchin.load(run), ["", ""]
        samples = (generate(lm.model, [lm.tokenizer.separator], 4096, jax.random.key(seed)) for seed in range(seeds))
        longest = [longest_repeat(np.concatenate(list(blocks))) for blocks in samples]
        if text:
            stream, length = tokenize(text, lm.tokenizer), lm.run.config(dict)["settings"]["length"]
            in_windows = loss_in_windows(lm.model, stream, length, length, 32)
            losses = [f"{loss:.3f}" for loss in (lm.score_tokens(stream).nats_per_token, in_windows)]
        rows.append([run.name, f"{sum(n >= LOOP for n in longest)} of {seeds}", str(max(longest, default="")), *losses])
    print(table(("Run", "Samples that loop", "Longest repeat", "Nats on documents", "Nats in windows"), rows))


if __name__ == "__main__":
    run_command(main)
