"""Continue a prompt with an exported step. It needs iree-base-runtime, numpy and tokenizers<1, and no JAX."""

import argparse
import json
import time
from pathlib import Path

import iree.runtime
import numpy as np
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="from `urchin export --to stablehlo`, with step.vmfb compiled into it")
parser.add_argument("--prompt", default="", help="the text to continue")
parser.add_argument("--tokens", type=int, default=50, help="how many tokens to add, each the likeliest one")
args = parser.parse_args()

step = iree.runtime.load_vm_flatbuffer_file(str(args.folder / "step.vmfb"), driver="local-sync").main
tokenizer = Tokenizer.from_file(str(args.folder / "tokenizer.json"))
state = list(np.load(args.folder / "rest.npz").values())

*context, token = tokenizer.encode(args.prompt).ids
for earlier in context:
    _, *state = step(np.array(earlier, np.int32), *state)

tokens, began = [], time.perf_counter()
for _ in range(args.tokens):
    logits, *state = step(np.array(token, np.int32), *state)
    token = int(np.asarray(logits).argmax())
    tokens.append(token)
speed = len(tokens) / (time.perf_counter() - began)

text = tokenizer.decode(tokens, skip_special_tokens=False)
print(json.dumps({"text": text, "tokens": tokens, "tokens_per_second": speed}, ensure_ascii=False))
