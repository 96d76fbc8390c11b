"""The BabyLM 2026 challenge as data: its tracks' suites and baselines, their downloads, and the submission."""

from urchin.babylm.corpora import mix_text, strict_text
from urchin.babylm.multilingual import MULTILINGUAL
from urchin.babylm.strict import BLIMP, FAST, STRICT, ZERO_SHOT
from urchin.babylm.submission import stored_results, write_submission

__all__ = [
    "BLIMP",
    "FAST",
    "MULTILINGUAL",
    "STRICT",
    "ZERO_SHOT",
    "mix_text",
    "stored_results",
    "strict_text",
    "write_submission",
]
