"""A track's training text, from a folder or from the organisers."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from urchin.babylm.gated import name_gated
from urchin.data.corpus import Corpus, open_corpus
from urchin.data.demo import demo_corpus
from urchin.data.tracks import TRACKS, mix
from urchin.errors import UrchinError

TRACK = TRACKS["multilingual"]
LANGUAGES = tuple(TRACK.datasets)


class Text(NamedTuple):
    """The training text, the dev text if there is any, and whether the corpora are the track's own."""

    train: Corpus
    dev: Corpus | None
    official: bool


def strict_text(track: str, data: Path | None = None, dev: Path | None = None, demo: bool = False) -> Text:
    """The text at `data`, the demo's, or else the track's own corpus, which is downloaded."""
    if data and demo:
        raise UrchinError("Give --data or --demo, not both.")
    held_out = None if dev is None else open_corpus(dev)
    text = demo_corpus() if demo else open_corpus(data, held_out=dev) if data else TRACKS[track].official_corpus()
    return Text(text, held_out, not (demo or data))


def mix_text(data: str | Path | None, shares: Mapping[str, float] | None = None, words: int | None = None) -> Text:
    """Each language's share of the budget, where a word costs one over its language's byte premium.

    Args:
        data: A folder that holds `en/`, `nl/` and `zh/`, each with text or Parquet files, or with `train/` and `dev/`
            folders of them. By default the official corpora are downloaded.
        shares: Each language's part of the budget, in any unit. By default all three are equal.
        words: The budget. By default the track's.
    """
    shares = dict.fromkeys(LANGUAGES, 1.0) if shares is None else shares
    if strange := [language for language in shares if language not in LANGUAGES]:
        raise UrchinError(f"There is no language {strange[0]!r} in this track. Give shares to {', '.join(LANGUAGES)}.")
    shares, budget = {language: share for language, share in shares.items() if share}, words or TRACK.budget
    if data is None:
        name_gated(TRACK.datasets[language] for language in shares)
        return Text(mix({language: TRACK.official_text(language) for language in shares}, shares, budget), None, True)
    folders = {language: Path(data).expanduser() / language for language in shares}
    for language, folder in folders.items():
        if not folder.is_dir():
            raise UrchinError(f"{data} has no folder {language}/. Add it, or leave that language out of --shares.")
    devs = [language for language, folder in folders.items() if (folder / "dev").is_dir()]
    if devs and (lacking := [language for language in folders if language not in devs]):
        raise UrchinError(f"{folders[lacking[0]]} has no dev/, and {folders[devs[0]]} has. Give all one, or none.")
    train = {
        language: open_corpus(folder / "train" if devs or (folder / "train").is_dir() else folder, language)
        for language, folder in folders.items()
    }
    dev = mix({language: open_corpus(folders[language] / "dev", language) for language in devs}) if devs else None
    return Text(mix(train, shares, budget), dev, False)
