"""The time that trained models take to sample a token on one core, beside llama.cpp, and the plot of loss against it.

Every model is timed with 8-bit weights. The first is also timed in other ways, for docs/inference.md.
"""

import os
import tempfile
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

import urchin
from benchmarks.timing import Call, fastest, measure
from urchin.cli import run_command
from urchin.data.atomic import replacing
from urchin.errors import UrchinError
from urchin.inference import generation
from urchin.inference.events import kept_for
from urchin.kernels import events
from urchin.runs.language import quantise

PEER = "Transformer in llama.cpp"
CUTS = {"temperature 0.8": {"temperature": 0.8}, "top-k 40": {"top_k": 40}, "top-p 0.9": {"top_p": 0.9}}


class Point(NamedTuple):
    """One model in the plot."""

    name: str
    microseconds: float
    bits_per_byte: float
    spiking: bool


def main(
    *runs: str,
    dev: Path | None = None,
    peer_loss: float | None = None,
    plot: Path = Path("docs/images/sampling.png"),
    tokens: int = 2048,
    repeats: int = 5,
) -> None:
    """Time `generate` for each run, print a table and draw the plot.

    Args:
        runs: Run folders, each of which may be written LABEL=FOLDER.
        dev: Score the 8-bit models on this text. Otherwise each run's recorded dev score is plotted.
        peer_loss: The bits per byte of a trained Transformer of llama.cpp's shape. Without it, llama.cpp is a line.
        plot: The picture to write.
        tokens: How many each call draws.
        repeats: The turns that each gets.
    """
    if not runs:
        raise UrchinError("Name at least one run folder.")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    named = dict(run.split("=", 1) if "=" in run else (Path(run).name, run) for run in runs)
    loaded = {name: urchin.load(run) for name, run in named.items()}
    models = {name: quantise(lm) for name, lm in loaded.items()}
    losses = {name: models[name].score(dev).bits_per_byte if dev else _recorded(lm) for name, lm in loaded.items()}
    first, lm = next(iter(models.items()))
    calls = {name: partial(own.generate, tokens=tokens) for name, own in models.items()}
    calls |= {f"{first}, {way}": call for way, call in _other_ways(lm, tokens).items()}
    with tempfile.TemporaryDirectory() as folder:
        timings = measure(calls | _peer(Path(folder), tokens), repeats)
    times = {name: 1e6 * timing.median / tokens for name, timing in timings.items()}

    print("| | µs a token | spread | time over the first | first call, s |\n|---|---:|---:|---:|---:|")
    for name, timing in timings.items():
        ratio = times[name] / times[first]
        print(f"| {name} | {times[name]:.1f} | {timing.spread:.0%} | {ratio:.1f} | {timing.first:.1f} |")
    print(f"\n{first} holds {held_bytes(lm) / 1e6:.1f} MB of weights and tables while it samples.")
    points = [Point(name, times[name], losses[name], is_spiking(own)) for name, own in models.items()]
    peer = min((time for name, time in times.items() if name.startswith("llama.cpp")), default=None)
    plot.parent.mkdir(parents=True, exist_ok=True)
    with replacing(plot) as file:
        draw(points, peer, peer_loss).savefig(file, format="png", dpi=110)


def is_spiking(lm: urchin.TextModel) -> bool:
    """Whether it has spiking regions, and is not the twin that reads their voltages instead."""
    return bool(lm.stored.regions) and not getattr(lm.config, "graded", False)


def held_bytes(lm: urchin.TextModel) -> int:
    """The stored weights, and all that sampling prepares beside them."""
    step = kept_for(lm.stored, generation._reader, None)[1]
    sampler = kept_for(lm.stored, generation._sampler, generation.Sampling(), None)
    return sum({id(x): x.nbytes for x in jax.tree.leaves((lm.stored, step, sampler)) if hasattr(x, "nbytes")}.values())


def draw(points: Sequence[Point], peer_time: float | None, peer_loss: float | None) -> Canvas:
    """Dev loss against time a token."""
    canvas = Canvas((6.4, 3.8), layout="constrained")
    labels = {"xlabel": "µs to sample a token on one core", "ylabel": "dev loss, bits per byte"}
    axes = canvas.add_subplot(xscale="log", xmargin=0.2, ymargin=0.15, **labels)
    if peer_time and peer_loss:
        points = [*points, Point(PEER, peer_time, peer_loss, False)]
    elif peer_time:
        axes.axvline(peer_time, color="#77777f", linestyle=":", label=PEER)
    for spiking, label, style in (
        (True, "spiking", {"c": "#5b3a9b"}),
        (False, "dense", {"c": "#99999f", "marker": "s"}),
    ):
        if own := [point[1:3] for point in points if point.spiking == spiking]:
            axes.scatter(*zip(*own, strict=True), s=55, label=label, **style)
    for point in points:
        offset = (0, 7 if point.spiking else -14)  # twins lie close together
        axes.annotate(point.name, point[1:3], offset, textcoords="offset points", ha="center", fontsize=9)
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=ScalarFormatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return canvas


def _recorded(lm: urchin.TextModel) -> float:
    if lm.run is None or "dev_bits_per_byte" not in lm.run.summary():
        raise UrchinError(f"{lm.run or 'A model'} has no recorded dev score: give --dev.")
    return lm.run.summary()["dev_bits_per_byte"]


def _other_ways(lm: urchin.TextModel, tokens: int) -> dict[str, Call]:
    """Each has a copy of the model, since a model keeps only its latest sampler."""

    def like(model: urchin.LanguageModel) -> urchin.TextModel:
        return urchin.TextModel(copy(model), lm.tokenizer)

    def text(model: urchin.LanguageModel, **options: bool) -> Iterable[str]:
        ids = generation.generate(model, [lm.tokenizer.separator], tokens, jax.random.key(0), **options)
        return list(lm.tokenizer.decode_stream(ids))

    every_row = partial(text, copy(lm.stored))
    with (
        mock.patch.object(events, "list_events", lambda x: (jnp.arange(len(x), dtype=jnp.int32), jnp.int32(len(x)))),
        mock.patch.object(generation, "_read", partial(generation._read)),  # a new function has its own compilation
    ):
        every_row()
    return {name: partial(like(lm.stored).generate, tokens=tokens, **cut) for name, cut in CUTS.items()} | {
        "float32 weights": partial(like(lm.model).generate, tokens=tokens),
        "8-bit rows of silent neurons read too": every_row,
        "dense products": partial(text, copy(lm.stored), events=False),
    }


def _peer(folder: Path, tokens: int) -> dict[str, Call]:
    """llama.cpp in each format at its quicker attention, without its sampler, and the best of those with it."""
    if not (find_spec("llama_cpp") and find_spec("gguf")):
        print("llama.cpp is left out: docs/inference.md says how to build it.")
        return {}
    from benchmarks.peers import llama

    files = {kind: llama.write_model(folder / f"{kind}.gguf", kind) for kind in llama.FORMATS}
    ways = {f"{kind}{', flash attention' * flash}": (file, flash) for kind, file in files.items() for flash in (0, 1)}
    best = fastest({way: llama.generation(file, 256, flash, False) for way, (file, flash) in ways.items()})
    file, flash = ways[best]
    return {
        f"llama.cpp, {best}, logits only": llama.generation(file, tokens, flash, False),
        f"llama.cpp, {best}, with its sampler": llama.generation(file, tokens, flash, True),
    }


if __name__ == "__main__":
    run_command(main)
