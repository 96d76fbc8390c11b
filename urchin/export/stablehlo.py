"""The serial step as a StableHLO program, for runtimes that know nothing of JAX."""

from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from urchin.data.atomic import write_atomically
from urchin.data.outputs import output_folder
from urchin.export.fast_tokenizer import to_fast_tokenizer
from urchin.export.program import explained_refusal
from urchin.runs.exported import TOKENIZER
from urchin.runs.text_model import TextModel


def export_stablehlo(lm: TextModel, out: str | Path) -> None:
    """Write three files into the new folder `out`.

    step.mlir        main(token: i32, *state) -> (logits, *state), with the weights as constants
    rest.npz         the state at a document's start: arr_0, arr_1, ... in the order of the arguments
    tokenizer.json   it puts the separator, which must be the first token, before a text
    """
    model = lm.model
    rest, structure = jax.tree.flatten(model.rest())

    def step(token: Array, *state: Array) -> tuple[Array, ...]:
        after, features, _ = model(jax.tree.unflatten(structure, state), token[None])
        return model.head(features[0]), *jax.tree.leaves(after)

    with output_folder(out) as folder:
        with explained_refusal():
            exported = jax.export.export(jax.jit(step, keep_unused=True), platforms=["cpu"])(np.int32(0), *rest)
        write_atomically(folder / "step.mlir", exported.mlir_module())
        write_atomically(folder / TOKENIZER, to_fast_tokenizer(lm.tokenizer).to_str())
        np.savez(folder / "rest.npz", *rest)
