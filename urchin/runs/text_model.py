"""A language model with its tokenizer: scoring and generation on text."""

import dataclasses
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import tee, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float, Integer

from urchin.data.cache import TokenStream, tokenize
from urchin.data.corpus import Corpus, open_corpus
from urchin.data.tokenizer import Tokenizer
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.inference.generation import Sampling, generate
from urchin.inference.scoring import WINDOW, Piece, score_by_events, score_stream, streams_by_events
from urchin.models import LanguageModel, ModelConfig
from urchin.models.quantisation import dequantise
from urchin.runs.folder import Run


class Surprisal(NamedTuple):
    """Each token's id and its surprisal in bits."""

    tokens: Integer[np.ndarray, " time"]
    bits: Float[np.ndarray, " time"]


@dataclasses.dataclass(frozen=True)
class Score:
    """The exact cost of a text: every token once, line ends included, with state carried through each document.

    Args:
        bits_per_byte: Over the text's UTF-8 bytes, so it compares across tokenizers if they are `lossless`.
        nats_per_token: The mean loss.
        perplexity: e to that power. It compares only between models that share a tokenizer.
        tokens: How many were scored.
        bytes: The text's size with LF line ends.
        sweeps: The most that the parallel mode took on any stretch. The serial mode takes none.
        unsettled_spikes: What a fixed count of sweeps left changing. Zero certifies the serial result.
        lossless: False if the tokenizer drops or alters text, which flatters `bits_per_byte`.
        files: Bits per byte for each file.
    """

    bits_per_byte: float
    nats_per_token: float
    perplexity: float
    tokens: int
    bytes: int
    sweeps: int
    unsettled_spikes: int
    lossless: bool
    files: dict[str, float]


class _Dequantised:
    """A field that is kept as `stored`, and read with floating-point weights."""

    def __set__(self, lm: "TextModel", model: LanguageModel) -> None:
        vars(lm)["stored"] = model

    def __get__(self, lm: "TextModel | None", owner: type) -> LanguageModel:
        if lm is None:
            raise AttributeError("model")  # which tells the dataclass that it has no default
        return lm._plain


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TextModel:
    """A language model and its tokenizer. Scoring, evaluation, fine-tuning, reports and exports all take one.

    Args:
        model: A plain Equinox module. Of 8-bit weights, it is made only when it is first read.
        tokenizer: The one that it was trained with.
        config: What builds a model of this form. Saving needs it.
        token_counts: How often each token occurs in the training text.
        checkpoints: The model at earlier counts of words seen, in order, such as `chck_10M`. Call one to load it.
        run: The folder that it was trained in, with the learning curve and the summary.
        checkpoint: Its name in that folder, unless it is the final model.
    """

    model: LanguageModel = _Dequantised()  # pyright: ignore[reportAssignmentType]
    tokenizer: Tokenizer  # pyright: ignore[reportGeneralTypeIssues]
    config: ModelConfig | None = None
    token_counts: Integer[np.ndarray, " vocab"] | None = None
    checkpoints: Mapping[str, Callable[[], "TextModel"]] = dataclasses.field(default_factory=dict)
    run: Run | None = None
    checkpoint: str | None = None
    stored: LanguageModel = dataclasses.field(init=False)
    """The model as it is held in memory and saved, with any 8-bit arrays."""

    def __post_init__(self) -> None:
        if (size := self._shapes.head.vocab_size) < self.tokenizer.vocab_size:
            raise UrchinError(
                f"The tokenizer has {self.tokenizer.vocab_size} tokens and the model {size}. "
                "Use the tokenizer that the model was trained with."
            )

    @cached_property
    def _plain(self) -> LanguageModel:
        return dequantise(self.stored)

    @property
    def _shapes(self) -> LanguageModel:
        return eqx.filter_eval_shape(dequantise, self.stored)

    def checked_config(self) -> ModelConfig:
        """`config`, if it builds a model of this very form. Otherwise stored weights would load into another model."""
        if self.config is None:
            raise UrchinError("A stored model names its architecture: give this TextModel the `config` that builds it.")
        built = eqx.filter_eval_shape(self.config.with_settings({}).build, jax.random.key(0))
        lines = zip_longest(_form(self._shapes), _form(built), fillvalue="")
        if unlike := [(own, other) for own, other in lines if own != other]:
            raise UrchinError(
                f"{type(self.config).__name__} does not build this model, which has `{unlike[0][0]}` in place "
                f"of `{unlike[0][1]}`. Subclass the config, and make that change in its build()."
            )
        return self.config

    def score(self, text: str | os.PathLike[str] | Corpus, mode: Mode = Serial()) -> Score:
        """Score a file, a folder of files or a `Corpus`, in constant memory. For a string, use `surprisal`."""
        corpus = text if isinstance(text, Corpus) else open_corpus(Path(text), held_out=Path(text))
        return self.score_tokens(tokenize(corpus, self.tokenizer), mode)

    def score_tokens(self, stream: TokenStream, mode: Mode = Serial()) -> Score:
        """`score` for text that is already tokenized."""
        spans = [
            (file.name, start, min(start + WINDOW, file.stop))
            for file in stream.files
            for start in range(file.start, file.stop, WINDOW)
        ]
        nats, sweeps, changed = {file.name: 0.0 for file in stream.files}, 0, 0
        pieces = (stream.window(start, stop) for _, start, stop in spans)
        for (name, _, _), scored in zip(spans, score_stream(self.model, pieces, mode), strict=True):
            nats[name] += float(scored.nats.sum(dtype=np.float64))
            sweeps, changed = max(sweeps, scored.sweeps), changed + scored.changed
        total, size = sum(nats.values()), sum(file.bytes for file in stream.files)
        files = {file.name: nats[file.name] / math.log(2) / file.bytes for file in stream.files}
        return Score(
            total / math.log(2) / size,
            total / len(stream),
            float(np.exp(total / len(stream))),
            len(stream),
            size,
            sweeps,
            changed,
            self.tokenizer.lossless,
            files,
        )

    def surprisal(self, text: str, mode: Mode = Serial()) -> Surprisal:
        """The surprisal of each token of `text`, from a fresh state. No line end is added."""
        return next(self._surprisals([self.tokenizer.encode(text)], mode))

    def stream(self, lines: Iterable[str], mode: Mode = Serial()) -> Iterator[Surprisal]:
        """The surprisals of each line and its line end as it arrives, as one document and in constant memory."""
        if isinstance(lines, str):
            raise UrchinError("stream takes lines, such as an open file. For one string, use surprisal.")
        parts = (self.tokenizer.encode(line.removesuffix("\n") + "\n") for line in lines)
        return self._surprisals(parts, mode, type(mode) is Serial and streams_by_events(self.stored))

    def generate(
        self,
        prompt: str = "",
        tokens: int = 100,
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int = 0,
    ) -> str:
        """The text of `tokens` tokens that follow `prompt`. See `Sampling` for the options."""
        return "".join(self.generate_stream(prompt, tokens, Sampling(temperature, top_k, top_p), seed))

    def generate_stream(
        self, prompt: str = "", tokens: int = 100, sampling: Sampling = Sampling(), seed: int = 0
    ) -> Iterator[str]:
        """`generate`, a few words at a time."""
        # A word's token holds the space before it, so a prompt's last space is left for the first new token.
        tokenizer, spaced = self.tokenizer, bool(re.search(r"\S \Z", prompt))
        first = [token for token, piece in enumerate(tokenizer.pieces()) if piece[:1] == b" "] if spaced else []
        ids = [tokenizer.separator, *tokenizer.encode(prompt[:-1] if first else prompt)]
        texts = tokenizer.decode_stream(generate(self.stored, ids, tokens, jax.random.key(seed), sampling, first), ids)
        yield next(texts, "").removeprefix(" " if first else "")
        yield from texts

    def _surprisals(self, parts: Iterable[list[int]], mode: Mode, events: bool = False) -> Iterator[Surprisal]:
        def pieces() -> Iterator[Piece]:
            # Only a last part can end in anything but the separator.
            for ids in parts:
                tokens = np.array([self.tokenizer.separator, *ids], np.int32)
                yield tokens[:-1], tokens[1:], np.zeros(len(ids), bool)

        kept, fed = tee(pieces())
        losses = score_by_events(self.stored, fed) if events else score_stream(self.model, fed, mode)
        for piece, scored in zip(kept, losses, strict=True):
            yield Surprisal(piece[1], scored.nats / math.log(2))


def _form(node: Any, name: str = "model") -> Iterator[str]:
    """A phrase for the class of each part, each static field and the shape of each array."""
    if isinstance(node, eqx.Module):
        parts = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    elif isinstance(node, dict | list | tuple):
        parts = dict(sorted(node.items()) if isinstance(node, dict) else enumerate(node))
    else:
        shape = jax.ShapeDtypeStruct(node.shape, node.dtype) if hasattr(node, "dtype") else node
        yield f"{name}={eqx.tree_pformat(shape, struct_as_array=True)}"
        return
    yield f"{name}={type(node).__name__}"
    for key, part in parts.items():
        yield from _form(part, f"{name}.{key}")
