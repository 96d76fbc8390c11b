"""Going on from a trained model: its architecture, and the words that it has already seen."""

from typing import Any, NamedTuple

from urchin.config import differences
from urchin.data.corpus import Corpus
from urchin.data.tokenizer import Tokenizer
from urchin.data.tracks import Track
from urchin.errors import UrchinError
from urchin.experiments.presets import PRESETS, TrainConfig
from urchin.experiments.request import Request
from urchin.runs.pretrained import TERMS
from urchin.runs.text_model import TextModel


class Exposure(NamedTuple):
    """The words of all the text so far, the most passes over any of it, and the words seen with repeats."""

    all_words: int = 0
    most_epochs: float = 0.0
    words_seen: int = 0


def account(
    track: Track | None,
    text: Corpus,
    per_epoch: int,
    steps: int,
    initial: TextModel | None,
    *,
    official: bool,
    own_tokenizer: bool,
) -> tuple[dict[str, Any], dict[str, int]]:
    """What a summary says of the words seen and of the track's rules, and the steps of the track's checkpoints."""
    known, parent, epochs = initial and exposure_of(initial), initial and request_of(initial), steps / per_epoch
    before = known or Exposure()
    if known and parent and parent.train_text == text.fingerprint:
        words, most = before.all_words, before.most_epochs + epochs
    else:
        words, most = before.all_words + text.words, max(before.most_epochs, epochs)
    figures = Exposure(words, most, before.words_seen + round(text.words * epochs))._asdict()
    terms = [TERMS] if initial and initial.run and TERMS in initial.run.summary().get("notes", ()) else []
    if track is None:
        return figures | {"track": None, "within_budget": None, "notes": terms}, {}
    given = initial is None and not own_tokenizer
    figures |= track.figures(text, most, official=official, given_tokenizer=given, earlier_words=words - text.words)
    figures["notes"] += terms
    if initial and not known:
        figures["notes"].append("The initial model does not say how much text it has seen, so that was not counted.")
        figures["within_budget"] = None if figures["within_budget"] else False
    return figures, track.milestone_steps(text.words, per_epoch, steps, before.words_seen)


def exposure_of(lm: TextModel) -> Exposure | None:
    """None if no finished run says."""
    if "words" not in (summary := lm.run.summary() if lm.run else {}):
        return None
    own = Exposure(summary["words"], summary["epochs"], round(summary["words"] * summary["epochs"]))
    final = Exposure(*(summary.get(name, value) for name, value in own._asdict().items()))
    if lm.checkpoint is None:
        return final
    kind, number = lm.checkpoint.removesuffix("M").split("_")
    if kind == "chck":
        unseen = max(final.words_seen - int(number) * 10**6, 0)
    else:
        unseen = own.words_seen * (1 - int(number) / summary["steps"])
    return Exposure(final.all_words, final.most_epochs - unseen / own.all_words, final.words_seen - round(unseen))


def request_of(lm: TextModel) -> Request | None:
    """What trained it, if it comes from a run."""
    return lm.run.config(Request) if lm.run and lm.run.config(dict) else None


def settings_of(lm: TextModel) -> TrainConfig:
    """How it trained, or else how its kind of model does, for a new run of the default length and seed."""
    if request := request_of(lm):
        mode = "parallel" if request.settings.objective.mode == "parallel" else "auto"
        config = request.settings.with_settings({"objective.products": "auto", "objective.mode": mode})
    else:
        presets = PRESETS["tuned"], *PRESETS.values()
        config = next((preset for preset in presets if isinstance(lm.config, type(preset.model))), presets[0])
    fresh = TrainConfig()
    return config.with_settings({"model": lm.checked_config(), "epochs": fresh.epochs, "tokens": None, "seed": 0})


def continuing(config: TrainConfig, tokenizer: Tokenizer | None, lm: TextModel) -> tuple[TrainConfig, Tokenizer]:
    """`config` with the model's architecture in place of a preset's, and its tokenizer. Any other is refused."""
    own = lm.checked_config()
    if tokenizer is not None and tokenizer.fingerprint != lm.tokenizer.fingerprint:
        raise UrchinError("A run that goes on from a model keeps that model's tokenizer. Leave out the other one.")
    asked = config.model.with_settings({"vocab_size": own.vocab_size})
    stock = [preset.model.with_settings({"vocab_size": own.vocab_size}) for preset in PRESETS.values()]
    if asked not in stock and (changes := list(differences(own, asked))):
        raise UrchinError(f"A run that goes on from a model keeps that model's architecture, but {changes[0]}.")
    return config.with_settings({"model": own}), lm.tokenizer
