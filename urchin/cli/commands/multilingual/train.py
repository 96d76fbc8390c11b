import math
from pathlib import Path
from typing import Annotated

from urchin.cli.options import Count, parsed_by
from urchin.cli.training import TrainingOptions


def _shares(text: str) -> dict[str, float]:
    try:
        shares = {name.strip().lower(): float(share) for name, share in (part.split("=") for part in text.split(","))}
    except ValueError:
        shares = {}
    if not 0 < sum(shares.values()) < math.inf or min(shares.values()) < 0:
        raise ValueError(f"{text!r} is not a list of shares such as en=2,nl=1,zh=1")
    return shares


Shares = Annotated[dict[str, float], parsed_by(_shares, "en=A,nl=B,zh=C")]


def main(
    *,
    data: Path | None = None,
    shares: Shares | None = None,
    words: Count | None = None,
    out: Path = Path("runs/multilingual"),
    training: TrainingOptions = TrainingOptions(),
) -> None:
    """Mix the languages under the budget, and train a tokenizer and a model.

    Args:
        data: A folder with en/, nl/ and zh/, each holding text or Parquet files, or train/ and dev/ folders of them.
            By default the official corpora are downloaded.
        shares: The languages' parts of the budget. By default they are equal.
        words: A smaller budget than the track's 100M words.
        out: The run folder. The same command again resumes it.
    """
    from urchin.babylm import mix_text

    training.train(out, training.config(), mix_text(data, shares, words), "multilingual")
