"""The serial step as a StableHLO program, for runtimes that know nothing of JAX."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, PyTree

from urchin.data.atomic import write_atomically
from urchin.data.outputs import output_folder
from urchin.export.fast_tokenizer import to_fast_tokenizer
from urchin.export.program import explained_refusal
from urchin.inference.events import at_rest, event_driven
from urchin.models import LanguageModel
from urchin.runs.exported import TOKENIZER
from urchin.runs.text_model import TextModel


def export_stablehlo(lm: TextModel, out: str | Path, events: bool = False) -> None:
    """Write three files into the new folder `out`.

    step.mlir        main(token: i32, *state) -> (logits, *state), with the weights as constants
    rest.npz         the state at a document's start: arr_0, arr_1, ... in the order of the arguments
    tokenizer.json   it puts the separator, which must be the first token, before a text

    With `events` the step is event-driven and keeps any 8-bit weights. That form is for XLA's CPU runtime
    alone: IREE starts a kernel for each turn of a loop, and is quicker with the default.
    """
    rest = jax.tree.leaves(state := at_rest(lm.stored))
    with output_folder(out) as folder:
        with explained_refusal():
            prepared = event_driven(_step, lm.stored, state, np.int32(0), events=events)
            step = jax.jit(lambda token, *state: jax.tree.leaves(prepared(state, token)), keep_unused=True)
            exported = jax.export.export(step, platforms=["cpu"])(np.int32(0), *rest)
        write_atomically(folder / "step.mlir", exported.mlir_module())
        write_atomically(folder / TOKENIZER, to_fast_tokenizer(lm.tokenizer).to_str())
        np.savez(folder / "rest.npz", *rest)


def _step(model: LanguageModel, state: PyTree, token: Array) -> tuple[Array, PyTree]:
    state, features, _ = model(state, token[None])
    return model.head(features[0]), state
