"""The model card."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from urchin.analysis.formatting import format_value
from urchin.models import ModelConfig

_FIGURES = ("parameters", "track", "words", "epochs", "tokens", "dev_bits_per_byte", "lossless_tokenizer")
_CARD = """---
library_name: transformers
pipeline_tag: text-generation
tags: [urchin-lm]
---

# {name}

A causal language model, trained with urchin-lm, a library for spiking language models in JAX.

| The whole training run | |
|---|---|
{figures}

Bits per byte are those of the run's own dev text. {notes}

## Use

Beside PyTorch and Transformers it needs only `pip install -r requirements.txt`. With `source` as this folder or this
repository's id:

```python
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=True)
model = AutoModelForCausalLM.from_pretrained(source, trust_remote_code=True)
```

The PyTorch classes hold the weights. JAX computes, gradients included, with the programs in `config.json`. The
tokenizer puts a line end before each text, as in training. urchin-lm's own `urchin.load` needs no PyTorch and runs no
code from here.

Checkpoints by words seen, for `revision=`: {checkpoints}.

## Architecture

```json
{architecture}
```

## Limits

This is a small research model. It is not tuned to follow instructions, and may repeat whatever its training text holds.
"""


def model_card(name: str, model: ModelConfig, summary: Mapping[str, Any], checkpoints: list[str]) -> str:
    """The text of README.md."""
    figures = {key.replace("_", " "): format_value(summary[key]) for key in _FIGURES if summary.get(key) is not None}
    return _CARD.format(
        name=_as_text(name),
        figures="\n".join(f"| {key} | {_as_text(value)} |" for key, value in figures.items()),
        notes=_as_text(" ".join(summary.get("notes", ()))),
        checkpoints=", ".join(f"`{checkpoint}`" for checkpoint in checkpoints) or "none",
        architecture=msgspec.json.format(msgspec.json.encode(model)).decode(),
    )


def _as_text(text: str) -> str:
    """One line in which Markdown finds no markup."""
    return re.sub(r"[\\`*_\[\]<>&|#!~$:@]", r"\\\g<0>", " ".join(text.split()))
