"""A model as a Hugging Face model folder. Writing one needs neither PyTorch nor Transformers."""

from importlib import resources
from pathlib import Path

from urchin.data.atomic import write_atomically
from urchin.errors import UrchinError
from urchin.export.card import model_card
from urchin.export.fast_tokenizer import SEPARATOR, to_fast_tokenizer
from urchin.export.folders import new_folder
from urchin.runs.exported import CONFIG, FORMAT, TOKENIZER, WEIGHTS
from urchin.runs.files import write_json
from urchin.runs.text_model import TextModel
from urchin.runs.weights import save_weights

CODE = "modeling_urchin"
TOKENIZER_CONFIG, CARD = "tokenizer_config.json", "README.md"
FILES = (CONFIG, WEIGHTS, TOKENIZER, TOKENIZER_CONFIG, f"{CODE}.py", CARD)

_CLASSES = {
    "AutoConfig": "UrchinConfig",
    "AutoModel": "UrchinModel",
    "AutoModelForCausalLM": "UrchinForCausalLM",
    "AutoModelForSequenceClassification": "UrchinForSequenceClassification",
}
_TOKENIZER_SETTINGS = {
    "tokenizer_class": "PreTrainedTokenizerFast",
    "bos_token": SEPARATOR,
    "eos_token": SEPARATOR,
    "pad_token": SEPARATOR,
    "model_input_names": ["input_ids", "attention_mask"],
    "clean_up_tokenization_spaces": False,
}


def export_huggingface(lm: TextModel, out: str | Path) -> None:
    """Write `lm` into the new folder `out`, and each of its checkpoints as a whole model inside it."""
    if lm.config is None:
        raise UrchinError("An export names its architecture, and this TextModel has no `config`. Give it one.")
    name, summary = (Path(out).resolve().name, {}) if lm.run is None else (lm.run.path.name, lm.run.summary())
    texts = {
        TOKENIZER: to_fast_tokenizer(lm.tokenizer).to_str(),
        f"{CODE}.py": resources.files("urchin.export").joinpath(f"{CODE}.py").read_bytes(),
        CARD: model_card(name, lm.config, summary, list(lm.checkpoints)),
    }
    with new_folder(out) as root:
        for checkpoint, load in {"": lambda: lm, **lm.checkpoints}.items():
            model, folder = load().model, root / checkpoint
            config = {
                "model_type": "urchin",
                "architectures": [_CLASSES["AutoModelForCausalLM"]],
                "auto_map": {auto: f"{CODE}.{name}" for auto, name in _CLASSES.items()},
                "hidden_size": model.head.width,
                "vocab_size": model.head.vocab_size,
                **dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), lm.tokenizer.separator),
                "urchin_format": FORMAT,
                "urchin_model": lm.config,
            }
            save_weights(folder / WEIGHTS, model)
            write_json(folder / CONFIG, config)
            write_json(folder / TOKENIZER_CONFIG, _TOKENIZER_SETTINGS)
            for name, content in texts.items():
                write_atomically(folder / name, content)
