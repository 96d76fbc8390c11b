"""A model as a Hugging Face folder that runs without this library. Writing one needs no PyTorch."""

from importlib import resources
from pathlib import Path
from typing import Any

from urchin.data.atomic import write_atomically
from urchin.data.outputs import output_folder
from urchin.export import program
from urchin.export.card import model_card
from urchin.export.fast_tokenizer import spare_tokens, to_fast_tokenizer
from urchin.models import ModelConfig
from urchin.models.contract import embedding_of
from urchin.runs.exported import CONFIG, FORMAT, TOKENIZER, TOKENIZER_CONFIG, WEIGHTS, StoredTokenizer, to_real
from urchin.runs.files import write_json
from urchin.runs.text_model import TextModel
from urchin.runs.weights import named_arrays, save_weights

CODE = "modeling_urchin"
CARD, REQUIREMENTS = "README.md", "requirements.txt"
FILES = (CONFIG, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG, f"{CODE}.py", CARD, REQUIREMENTS)

_CLASSES = {
    "AutoConfig": "UrchinConfig",
    "AutoModel": "UrchinModel",
    "AutoModelForCausalLM": "UrchinForCausalLM",
    "AutoModelForSequenceClassification": "UrchinForSequenceClassification",
}
_LONGEST_TEXT = 65_536
"""The model has no such limit. Without one, tools would cut texts to a default of their own."""


def export_huggingface(lm: TextModel, out: str | Path) -> None:
    """Write `lm` into the new folder `out`, and each of its checkpoints as a whole model inside it."""
    architecture = lm.checked_config()
    name, summary = (Path(out).resolve().name, {}) if lm.run is None else (lm.run.path.name, lm.run.summary())
    with output_folder(out) as root:
        spare = spare_tokens(lm.tokenizer)
        fast, pad, boundary = to_fast_tokenizer(lm.tokenizer, spare), min(spare), max(spare)
        config = _describe(lm, architecture) | {"pad_token_id": pad, "urchin_boundary": boundary}
        tokenizer_config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": spare[boundary],
            "eos_token": spare[boundary],
            "pad_token": spare[pad],
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
            "urchin_tokenizer": StoredTokenizer(lm.tokenizer.file_name, lm.tokenizer.serialized),
        }
        texts = {
            TOKENIZER: fast.to_str(),
            f"{CODE}.py": resources.files("urchin.export").joinpath(f"{CODE}.py").read_bytes(),
            CARD: model_card(name, architecture, summary, list(lm.checkpoints)),
            REQUIREMENTS: program.REQUIREMENTS,
        }
        for checkpoint, load in {"": lambda: lm, **lm.checkpoints}.items():
            folder = root / checkpoint
            save_weights(folder / WEIGHTS, to_real(load().model))
            write_json(folder / CONFIG, config | {"urchin_checkpoints": [] if checkpoint else list(lm.checkpoints)})
            write_json(folder / TOKENIZER_CONFIG, tokenizer_config)
            for file, content in texts.items():
                write_atomically(folder / file, content)


def _describe(lm: TextModel, architecture: ModelConfig) -> dict[str, Any]:
    """No token ends a text, since `generate` would stop there and ours does not."""
    weights = named_arrays(lm.model)
    return {
        "model_type": "urchin",
        "architectures": [_CLASSES["AutoModelForCausalLM"]],
        "auto_map": {auto: f"{CODE}.{name}" for auto, name in _CLASSES.items()},
        "hidden_size": lm.model.head.width,
        "num_hidden_layers": 1,
        "max_position_embeddings": _LONGEST_TEXT,
        "vocab_size": lm.model.head.vocab_size,
        "bos_token_id": lm.tokenizer.separator,
        "urchin_format": FORMAT,
        "urchin_model": architecture,
        "urchin_separator": lm.tokenizer.separator,
        "urchin_embedding": next(name for name, array in weights.items() if array is embedding_of(lm.model)),
        "urchin_weights": list(weights),
        "urchin_window": program.WINDOW,
        "urchin_programs": program.serialise(lm.model, architecture),
    }
