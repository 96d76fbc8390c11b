"""The steps of a run for the Multilingual track: mixing its text, training on it, and evaluating the model."""

import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from urchin.data.corpus import Corpus, open_corpus
from urchin.data.tokenizer import Tokenizer
from urchin.data.tracks import TRACKS, mix
from urchin.dynamics import Mode, Serial
from urchin.errors import UrchinError
from urchin.evaluation.multilingual import leaderboard, zero_shot
from urchin.evaluation.multilingual.meco import MECO, meco_file, score_meco
from urchin.evaluation.multilingual.results import TASKS, MultilingualResults, suite_store
from urchin.evaluation.multilingual.supervised import FINE_TUNED, read_supervised
from urchin.evaluation.multilingual.zero_shot import HANZI, LANGUAGES, ZERO_SHOT
from urchin.evaluation.ranking import rank
from urchin.evaluation.scores import MissingError, Score, Scored
from urchin.evaluation.store import Store
from urchin.experiments.finetuning import choose, finetune_each
from urchin.experiments.language import train_language_model
from urchin.experiments.presets import PRESETS, TrainConfig
from urchin.runs.files import write_json
from urchin.runs.folder import Run
from urchin.runs.language import load_text_model
from urchin.training import Placement
from urchin.training.devices import is_first_host

TRACK = TRACKS["multilingual"]


class Text(NamedTuple):
    """The mixed training text, the dev text if the folder has any, and whether the corpora are the track's own."""

    train: Corpus
    dev: Corpus | None
    official: bool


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


def train_multilingual(
    out: str | Path,
    text: Text,
    config: TrainConfig = PRESETS["tuned"],
    tokenizer: Tokenizer | None = None,
    placement: Placement = Placement(),
) -> Run:
    """`train_language_model` under the track's rules. The summary gains each language's charge as `mixed_words`."""
    train, dev, official = text
    run = train_language_model(
        out, train, dev, config, tokenizer=tokenizer, track=TRACK, official=official, placement=placement
    )
    words = {name: sum(file.words for file in train.files if file.name.startswith(f"{name}/")) for name in LANGUAGES}
    if is_first_host():
        run.update_summary({"mixed_words": {language: round(count) for language, count in words.items()}})
    return run


def evaluate_multilingual(
    run_path: str | Path, data_dir: str | Path, tasks: Sequence[str] | None = None, mode: Mode = Serial()
) -> MultilingualResults:
    """Score the Multilingual suite. A task without data is shown as missing, and a finished one is not done again.

    Args:
        run_path: A finished language run.
        data_dir: The folder that holds `multilingual/` and `full_eval/`.
        tasks: By default all, and then each checkpoint is scored too and the two submission files are written.
        mode: How to run the model, in fine-tuning too.
    """
    run, data, names = Run.open(run_path), require_suite(data_dir), choose(tasks, TASKS)
    store = suite_store(run, None, mode)
    scores = _score_each(store, data, [name for name in names if name not in FINE_TUNED])
    supervised = [name for name in names if name in FINE_TUNED]
    tuned = finetune_each(run.path, supervised, partial(read_supervised, data), mode)
    scores |= {name: result.report() for name, result in tuned.results.items()}
    scores |= {name: Score.absent(reason) for name, reason in tuned.missing.items()}
    remarks = tuple(run.summary().get("notes", ()))
    if tasks:
        return MultilingualResults(scores, remarks)

    public = [name for name in ZERO_SHOT if name not in HANZI]
    checkpoints = [_score_each(suite_store(run, name, mode), data, public) for name in run.milestones()]
    hidden = {name: store.predictions(name) for name in (*HANZI, *MECO) if scores[name].score is not None}
    files = store.folder / f"{run.path.name}_submission.json", store.folder / f"{run.path.name}_predictions.json"
    write_json(files[0], leaderboard.submission(scores))
    write_json(files[1], leaderboard.predictions(scores, tuned.results, hidden, checkpoints))
    return MultilingualResults(scores | leaderboard.averages(scores), remarks, files=files)


def require_suite(data_dir: str | Path) -> Path:
    """Refuse a folder that does not have the suite's layout."""
    data = Path(data_dir).expanduser()
    if not any((data / folder).is_dir() for folder in ("multilingual", "full_eval")):
        raise UrchinError(f"{data} holds neither multilingual/ nor full_eval/. Name the folder that does.")
    return data


def _score_each(store: Store, data: Path, names: Sequence[str]) -> dict[str, Score]:
    trained, scores = load_text_model(store.run.path, store.checkpoint), {}

    def compute(name: str) -> Scored:
        print(f"Scoring {name}{f' at {store.checkpoint}' if store.checkpoint else ''}.", file=sys.stderr)
        if name in MECO:
            return score_meco(trained, data, name, store.mode)
        ranking = rank(trained.model, trained.tokenizer, zero_shot.read_ranking(data, name), store.mode)
        return zero_shot.report(ranking, trained.tokenizer, data)

    for name in names:
        try:
            files = [meco_file(data, name)] if name in MECO else zero_shot.task_files(data, name)
            scores[name] = store.score(name, files, partial(compute, name))
        except MissingError as error:
            scores[name] = Score.absent(str(error))
    return scores
