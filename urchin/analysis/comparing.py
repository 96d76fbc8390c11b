"""Settings side by side: their seeds' curves and scores, and each one's difference from the first."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from urchin.analysis.comparison import BITS, PERPLEXITY, Comparison, Difference, Setting, Spread
from urchin.analysis.differences import estimate_difference
from urchin.analysis.grouping import Member, Source, group_seeds
from urchin.analysis.report import learning_rows, perplexity
from urchin.babylm import ZERO_SHOT, stored_results
from urchin.babylm.submission import results_folder, track_suite
from urchin.data.corpus import Corpus, open_corpus
from urchin.errors import UrchinError
from urchin.evaluation.results import Results
from urchin.evaluation.suite import Suite, evaluate
from urchin.evaluation.tasks import EvalTask
from urchin.models import count_parameters


class _Score(NamedTuple):
    """One model's score. Two compare only if they have the same `basis`, such as a text or a list of items."""

    value: float
    title: str
    basis: object
    unit: str = ""
    by_unit: pd.Series | None = None
    phenomena: Mapping[str, float] = {}


def compare(
    models: Sequence[Source] | Mapping[str, Sequence[Source]],
    data: str | Path | None = None,
    suite: Suite | EvalTask | None = None,
    *,
    dev: str | Path | Corpus | None = None,
) -> Comparison:
    """Compare settings over their seeds. The first is the baseline.

    Args:
        models: Models in memory, or whatever `load` opens. Runs that differ only in their seed are grouped. To group
            and name them yourself, give a mapping such as `{"intact": [lm], "lesioned": [lesion(lm, 0)]}`.
        data: The folder that the tasks read. Without it or a suite, the scores that the runs have stored are compared.
        suite: What to score. By default, the zero-shot tasks of BabyLM's Strict tracks. A run keeps its new scores.
        dev: Score every model on this text, in place of the dev text of its own run.
    """
    given = list(models.values()) if isinstance(models, Mapping) else [models]
    if any(isinstance(own, str) or not isinstance(own, Sequence) or not own for own in given or [()]):
        raise UrchinError("Give a list of models or runs to compare, or such a list for each setting's name.")
    corpus = dev if dev is None or isinstance(dev, Corpus) else open_corpus(dev, held_out=dev)
    groups, notes = group_seeds(models)
    scores: dict[str, list[dict[str, _Score]]] = {name: [] for name in groups}
    for name, members in groups.items():
        for member in members:
            results = _results(member, data, suite)
            scores[name].append(_dev_scores(member, corpus) | dict(_task_scores(results)))
            notes += _remarks(results, asked=data is not None or suite is not None)

    titles = {measure: score.title for own in scores.values() for seed in own for measure, score in seed.items()}
    table: dict[str, dict[str, list[_Score]]] = {name: {} for name in groups}
    for measure, title in titles.items():
        for name, seeds in scores.items():
            found = [seed[measure] for seed in seeds if measure in seed]
            if len(found) == len(seeds) and _comparable(found):
                table[name][measure] = found
            elif measure != PERPLEXITY:
                notes.append(f"{title}: not every run of {name} has a score on the same data. {_remedy(measure)}")

    differences = list(_differences(table, titles, notes))
    notes += _cautions(groups, differences, own_dev=corpus is None)
    settings = [_setting(name, groups, table[name]) for name in groups]
    return Comparison(settings, differences, list(dict.fromkeys(notes)), titles)


def _results(member: Member, data: str | Path | None, suite: Suite | EvalTask | None) -> Results:
    lm, track = member.lm, track_suite(member.lm)
    if data is None and suite is None:
        return stored_results(lm)
    suite = suite or ZERO_SHOT
    # Only the track's own tasks share the folder that `urchin eval` fills.
    official = all(task in track.tasks for task in (suite.tasks if isinstance(suite, Suite) else [suite]))
    keeps = official and member.run and os.access(member.run.path, os.W_OK)
    return evaluate(lm, suite, data or ".", out=track.folder(results_folder(lm)) if keeps else None)


def _remarks(results: Results, asked: bool) -> Iterator[str]:
    if asked and (missing := [results.title(name) for name, score in results.scores.items() if score.missing]):
        yield f"No score for {', '.join(missing)}. `urchin eval` says why."
    if partial := [results.title(name) for name, score in results.scores.items() if score.partial]:
        yield f"Not scored on the whole official set: {', '.join(partial)}."


def _dev_scores(member: Member, corpus: Corpus | None) -> dict[str, _Score]:
    summary = member.run.summary() if member.run else {}
    if corpus is not None:
        score = member.lm.score(corpus)
        bits, nats, text = score.bits_per_byte, score.nats_per_token, corpus.fingerprint
    elif BITS in summary:
        bits, nats, text = summary[BITS], summary["dev_nats_per_token"], member.settings.get("dev_text")
    else:
        return {}
    tokenizer = member.lm.tokenizer
    return {
        BITS: _Score(bits, "Dev bits per byte", (text, None if tokenizer.lossless else tokenizer.fingerprint)),
        PERPLEXITY: _Score(perplexity(nats), "Dev perplexity", (text, tokenizer.fingerprint)),
    }


def _task_scores(results: Results) -> Iterator[tuple[str, _Score]]:
    for name, score in results.scores.items():
        if score.score is None:
            continue
        found = _Score(score.score, results.title(name), sorted(score.groups), phenomena=score.phenomena)
        items = pd.DataFrame()
        if score.interval is None:  # An average, or a task whose parts are no sample of anything.
            yield name, found
            continue
        with suppress(UrchinError):  # Its table of items may have been deleted.
            items = results.items(name)
        # A stored table puts an apostrophe before what a spreadsheet would run.
        texts = [items[column].fillna("").astype(str).str.lstrip("'") for column in items.filter(regex="^text_")]
        found = found._replace(basis=(found.basis, hash(tuple(map(tuple, texts)))))
        if score.unit != "items" and len(score.groups) > 1:  # Release 0.1.0 stored no unit.
            found = found._replace(unit="groups", by_unit=pd.Series(score.groups))
        elif "credit" in items:
            found = found._replace(unit="items", by_unit=100 * pd.Series(items["credit"], dtype=float))
        yield name, found


def _remedy(measure: str) -> str:
    return "--dev scores all on one text." if measure == BITS else "--data scores all on the same items."


def _comparable(scores: Sequence[_Score]) -> bool:
    return all(score.basis == scores[0].basis for score in scores)


def _differences(
    table: dict[str, dict[str, list[_Score]]], titles: Mapping[str, str], notes: list[str]
) -> Iterator[Difference]:
    baseline, *others = table
    # Perplexity would only repeat the test of bits per byte.
    for measure in (measure for measure in table[baseline] if measure != PERPLEXITY):
        for name in (name for name in others if measure in table[name]):
            ours, theirs = table[name][measure], table[baseline][measure]
            if not _comparable(ours + theirs):
                notes.append(f"{titles[measure]}: {name} and {baseline} were not scored alike. {_remedy(measure)}")
                continue
            over, by_unit = [f"{len(ours)} and {len(theirs)} seeds"] if len(ours + theirs) > 2 else [], None
            if ours[0].by_unit is not None and len(ours[0].by_unit) > 1:
                ours_mean, theirs_mean = (pd.DataFrame([seed.by_unit for seed in own]).mean() for own in (ours, theirs))
                by_unit = (ours_mean - theirs_mean).to_numpy()
                over.append(f"{len(by_unit):,} {ours[0].unit}")
            estimate = estimate_difference([seed.value for seed in ours], [seed.value for seed in theirs], by_unit)
            yield Difference(measure, name, baseline, *estimate, over)


def _cautions(groups: Mapping[str, list[Member]], differences: list[Difference], own_dev: bool) -> Iterator[str]:
    members = [member for group in groups.values() for member in group]

    def differ(setting: str) -> bool:
        return len({member.settings[setting] for member in members if setting in member.settings}) > 1

    if differ("dev_text"):
        remedy = " Give --dev a text that none of them trained on." if own_dev else ""
        yield f"The runs' dev texts differ, so their dev losses do not compare.{remedy}"
    if differ("train_text"):
        yield "The runs' training texts differ."
    if len({member.lm.tokenizer.fingerprint for member in members}) > 1:
        yield "The tokenizers differ, so perplexities and learning curves, which are per token, do not compare."
    if lossy := [member.name for member in members if not member.lm.tokenizer.lossless]:
        yield f"The tokenizer of {', '.join(lossy)} alters some text, which flatters bits per byte."
    if len(groups) == 1:
        yield "These are seeds of one setting, so there is no difference to test."
    if len(members) > len(groups):
        yield "± is the standard deviation over seeds."
    if differences and (single := [name for name, group in groups.items() if len(group) == 1]):
        yield (
            f"One seed only: {', '.join(single)}. A test between two single runs says nothing of other seeds, and one "
            "run beside several is taken to vary as they do."
        )
    if any(found.p is not None for found in differences):
        yield "An interval that includes 0 is a tie on this evidence. The p values are not corrected for their number."


def _setting(name: str, groups: Mapping[str, list[Member]], scores: Mapping[str, list[_Score]]) -> Setting:
    members = groups[name]
    spreads = {measure: Spread.of([seed.value for seed in seeds]) for measure, seeds in scores.items()}
    phenomena = {
        measure: {each: Spread.of([seed.phenomena[each] for seed in seeds]) for each in seeds[0].phenomena}
        for measure, seeds in scores.items()
        if all(seed.phenomena for seed in seeds)
    }
    differing = {
        key: value
        for key, value in members[0].settings.items()
        if any(
            group[0].settings.get(key, value) != value or key not in group[0].settings
            for group in groups.values()
            if group[0].settings
        )
    }
    return Setting(
        name,
        [member.name for member in members],
        [member.seed for member in members],
        count_parameters(members[0].lm.model),
        differing,
        spreads,
        phenomena,
        [_curve(member) for member in members],
    )


def _curve(member: Member) -> list[dict[str, Any]]:
    rows = learning_rows(member.run.metrics(), member.run.summary()) if member.run else []
    return [{name: row[name] for name in ("tokens", "loss", "dev_loss") if name in row} for row in rows]
