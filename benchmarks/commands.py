"""Whole jobs on real text, through Python and through the command line. Commands start a new process each time."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import msgspec
from msgspec.structs import replace

import urchin
from benchmarks import library
from benchmarks.results import Figure, Work, duration, rates
from benchmarks.setup import Setup
from benchmarks.timing import Call, Timing, measure
from urchin.babylm.glue import read_glue
from urchin.data.cache import tokenize
from urchin.data.corpus import Corpus
from urchin.data.tokenizer_training import train_tokenizer
from urchin.errors import UrchinError
from urchin.evaluation.finetuning.tasks import Example, Protocol, Task
from urchin.evaluation.finetuning.training import finetune
from urchin.evaluation.ranking import Candidate, Item, RankingTask, rank
from urchin.experiments.language import train_language_model

_URCHIN = (sys.executable, "-m", "urchin")


def startup(setup: Setup) -> list[Figure]:
    """From a new process to the first byte of output. The untimed first call warms the caches."""
    commands = {"urchin generate": ("generate", _run(setup), "--prompt", "The"), "urchin --help": ("--help",)}
    turns = [{name: _until_output(*command) for name, command in commands.items()} for _ in range(1 + setup.repeats)]
    return [
        duration("start-up", name, Timing(turns[0][name], tuple(turn[name] for turn in turns[1:]))) for name in commands
    ]


def tasks(setup: Setup) -> list[Figure]:
    """Tokenising, scoring, generation, evaluation and fine-tuning. Labels are made up: only the time means anything."""
    run, files, repeats = _run(setup), setup.scratch / "tasks", min(setup.repeats, 2)
    trained, train, dev = urchin.load(run), setup.corpora[0], setup.corpora[1].trim(setup.scaled(10_000))
    words = _text(setup.corpora[1]).split()
    passages = [" ".join(words[i : i + 10]) for i in range(0, len(words), 10)]
    passages = list(islice(cycle(passages), max(128, setup.scaled(1024))))
    pairs = [(text, " ".join(reversed(text.split()))) for text in passages]
    rows = [{"sentence1": a, "sentence2": b, "label": i % 2} for i, (a, b) in enumerate(pairs)]
    _write_rows(files / "pairs.jsonl", [{"sentence_good": good, "sentence_bad": bad} for good, bad in pairs])
    _write_rows(files / "full_eval/glue_filtered/rte.train.jsonl", rows)
    _write_rows(files / "full_eval/glue_filtered/rte.valid.jsonl", rows[:64])
    for name, corpus in (("train.txt", train), ("dev.txt", dev)):
        (files / name).write_text(_text(corpus), encoding="utf-8")

    ranking = RankingTask("pairs", [Item("all", tuple(Candidate("", text) for text in pair)) for pair in pairs])
    task = read_glue(files, "rte").with_settings({"epochs": 1})
    long = [Example((" ".join(islice(cycle(passages), i, i + 30)),), (str(i % 2),)) for i in range(len(rows) // 8 + 16)]
    long_task = Task("long", long[8:], long[:8], Protocol(batch_size=16, epochs=1), official=True)
    scored, drawn = len(tokenize(dev, trained.tokenizer)), setup.scaled(1024)
    text, examples = f"{train.words:,} words of {setup.corpus_name}", len(task.train) * task.protocol.epochs
    python = {
        "train a tokenizer": Work(
            _uncached(setup, train_tokenizer, train, setup.size.vocab), train.words, text, "words/s"
        ),
        "tokenise": Work(_uncached(setup, tokenize, train, trained.tokenizer), train.words, text, "words/s"),
        "score": Work(lambda: trained.score(dev), scored),
        "surprisal of a sentence": Work(lambda: trained.surprisal(passages[0]), 1, "10 words", "texts/s"),
        "generate": Work(lambda: trained.generate("The", drawn), drawn),
        "evaluate": Work(lambda: rank(trained.model, trained.tokenizer, ranking), len(pairs), "10 words", "pairs/s"),
        "fine-tune": Work(lambda: finetune(trained, task), examples, "20 words; validation included", "examples/s"),
        "fine-tune on passages": Work(lambda: finetune(trained, long_task), len(long) - 8, "300 words", "examples/s"),
    }

    def on_a_copy(name: str, *options: object) -> Call:
        """Commands keep their results in the run, and would find them there the next time."""
        unread = shutil.ignore_patterns("checkpoints")
        return lambda: _finish(name, shutil.copytree(run, _fresh(setup) / "run", ignore=unread), *options)

    budget = setup.scaled(2**17)
    texts = "--data", files / "train.txt", "--dev", files / "dev.txt", "--tokens", budget
    page, stimuli = ("--html", files / "page.html"), (files / "stimuli.txt", "--out", files / "surprisal.csv")
    (files / "stimuli.txt").write_text("\n".join(passages[:128]), encoding="utf-8")
    commands = {
        "urchin train": (lambda: _finish("train", *texts, "--out", _fresh(setup) / "run"), f"{budget:,} tokens"),
        "urchin score": (lambda: _finish("score", run, files / "dev.txt"), f"{scored:,} tokens"),
        "urchin generate": (lambda: _finish("generate", run, "--tokens", drawn), f"{drawn:,} tokens"),
        "urchin eval": (on_a_copy("eval", "--pairs", files / "pairs.jsonl"), f"{len(pairs):,} pairs"),
        "urchin finetune": (
            on_a_copy("finetune", "--data", files, "--tasks=rte", "--epochs=1"),
            f"{examples:,} examples",
        ),
        "urchin surprisal": (lambda: _finish("surprisal", run, *stimuli), "128 sentences"),
        "urchin inspect": (lambda: _finish("inspect", run, "--text", passages[0], *page), "a page for one sentence"),
    }
    timings = measure({name: call for name, (call, _) in commands.items() if setup.wants(name)}, repeats)
    durations = [duration("commands", name, timing, commands[name][1]) for name, timing in timings.items()]
    return rates("python", {name: work for name, work in python.items() if setup.wants(name)}, repeats) + durations


@cache
def _run(setup: Setup) -> Path:
    """The given run, or one of full size that is trained for a few steps."""
    if setup.run:
        return setup.run
    train, dev = setup.corpora
    config = replace(library.preset(setup.size), tokens=8 * setup.size.tokens)
    return train_language_model(setup.scratch / "run", train, dev.trim(2000), config, tokenizer=setup.tokenizer).path


def _until_output(*arguments: object) -> float:
    start = time.perf_counter()
    with subprocess.Popen([*_URCHIN, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        os.read(process.stdout.fileno(), 1)
        took = time.perf_counter() - start
        process.communicate()
    if process.returncode:
        raise UrchinError(f"urchin {arguments[0]} failed, so it was not timed.")
    return took


def _finish(*arguments: object) -> None:
    done = subprocess.run([*_URCHIN, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        raise UrchinError(f"urchin {arguments[0]} failed, so it was not timed:\n{done.stderr}")


def _fresh(setup: Setup) -> Path:
    return Path(tempfile.mkdtemp(dir=setup.scratch))


def _uncached(setup: Setup, function: Callable[..., object], *arguments: object) -> Call:
    def call() -> None:
        with mock.patch.dict(os.environ, URCHIN_CACHE=str(_fresh(setup))):
            function(*arguments)

    return call


def _text(corpus: Corpus) -> str:
    return "".join(block.text for file in corpus.files for block in file.blocks())


def _write_rows(path: Path, rows: list[dict[str, object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
