"""llama.cpp, through llama-cpp-python's C interface, on a Transformer of 4.25M parameters with random weights.

It has the two layers, three heads and tied embedding of the preset `tied_transformer`. Quantised rows come in
blocks of 32, so it is 192 wide instead of 198, and has the difference in its feed-forward layers.
"""

import ctypes
from collections.abc import Callable
from pathlib import Path

import gguf
import llama_cpp as llama
import numpy as np

VOCABULARY, WIDTH, DEPTH, HEADS, UNITS, CONTEXT = 16384, 192, 2, 3, 704, 128
FORMATS = ("Q4_0", "Q8_0", "F16")

_silence = llama.llama_log_callback(lambda *_: None)


def write_model(path: Path, kind: str) -> Path:
    """A GGUF file with every matrix in the format `kind`."""
    writer, random, quantised = (
        gguf.GGUFWriter(path, "llama"),
        np.random.default_rng(0),
        gguf.GGMLQuantizationType[kind],
    )
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(DEPTH)
    writer.add_head_count(HEADS)
    writer.add_feed_forward_length(UNITS)
    writer.add_layer_norm_rms_eps(1e-5)
    layer = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (WIDTH, WIDTH))
    layer |= {"ffn_up": (UNITS, WIDTH), "ffn_gate": (UNITS, WIDTH), "ffn_down": (WIDTH, UNITS)}
    layer |= {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,)}
    shapes = {"token_embd": (VOCABULARY, WIDTH), "output_norm": (WIDTH,)}
    shapes |= {f"blk.{number}.{name}": shape for number in range(DEPTH) for name, shape in layer.items()}
    for name, shape in shapes.items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
        else:
            weights = gguf.quantize(0.05 * random.standard_normal(shape, np.float32), quantised)
            writer.add_tensor(f"{name}.weight", weights, raw_dtype=quantised)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def generation(path: Path, tokens: int, flash_attention: bool, samples: bool) -> Callable[[], None]:
    """A call that takes `tokens` steps on one thread, emptying the cache at each `CONTEXT`. It makes no text.

    Unless it `samples`, it only computes the logits.
    """
    llama.llama_log_set(_silence, None)
    llama.llama_backend_init()
    options = llama.llama_context_default_params()
    options.n_ctx, options.n_threads, options.n_threads_batch = CONTEXT, 1, 1
    options.flash_attn_type = int(flash_attention)
    model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
    if not model:
        raise RuntimeError(f"llama.cpp cannot read {path}.")
    context, token = llama.llama_init_from_model(model, options), (ctypes.c_int32 * 1)(0)
    batch, sampler = llama.llama_batch_get_one(token, 1), llama.llama_sampler_init_dist(0)

    def run() -> None:
        for place in range(tokens):
            if place % CONTEXT == 0:
                llama.llama_memory_clear(llama.llama_get_memory(context), False)
            if llama.llama_decode(context, batch):
                raise RuntimeError("llama.cpp failed to decode.")
            token[0] = llama.llama_sampler_sample(sampler, context, -1) if samples else place % VOCABULARY

    return run
