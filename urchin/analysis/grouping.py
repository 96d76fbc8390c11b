"""Which models are seeds of one setting, and what to call that setting."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from urchin.analysis.formatting import flatten
from urchin.analysis.report import final_run
from urchin.runs.folder import Run
from urchin.runs.loading import load
from urchin.runs.text_model import TextModel
from urchin.runs.weights import weights_fingerprint

Source = TextModel | str | Path
_SEED = r"([-_./\\ ]+(seed|s))?[-_./\\ =]*$"


class Member(NamedTuple):
    """A model to compare. `settings` are all that decided its training but the seed, as far as they are known."""

    name: str
    lm: TextModel
    run: Run | None
    seed: int | None
    settings: dict[str, Any]

    @classmethod
    def of(cls, source: Source, unnamed: str) -> "Member":
        """Open a model. A checkpoint or an edited copy does not count as its run's result."""
        lm = source if isinstance(source, TextModel) else load(source)
        run = final_run(lm)
        stored = run.config(dict) if run else {}
        settings = dict(flatten(stored.pop("settings", {"model": msgspec.to_builtins(lm.config) or {}}) | stored))
        name = str(source) if source is not lm else _name_of(run) if run else unnamed
        seed: Any = settings.pop("seed", None)
        return cls(name, lm, run, seed, settings)


def group_seeds(
    sources: Sequence[Source] | Mapping[str, Sequence[Source]],
) -> tuple[dict[str, list[Member]], list[str]]:
    """Each setting's models, in the order given, and notes on any that were left out. A mapping gives the groups."""
    if isinstance(sources, Mapping):
        named = {name: [Member.of(source, name) for source in own] for name, own in sources.items()}
    else:
        groups: list[list[Member]] = []
        for number, source in enumerate(sources, 1):
            member = Member.of(source, f"model {number}")
            alike = [group for group in groups if all(_is_sibling(other, member) for other in group)]
            alike[0].append(member) if alike else groups.append([member])
        named = dict(zip(_names(groups), groups, strict=True))
    notes = []
    for group in named.values():
        for member in group[1:]:
            first = next(other for other in group if other is member or _same_model(other, member))
            if first is not member:  # Counted twice, it would pass for a replication.
                notes.append(f"{member.name} repeats the model of {first.name}, and was left out.")
                group[:] = [other for other in group if other is not member]
    return named, notes


def _name_of(run: Run) -> str:
    return str(run) if run.shipped else os.path.relpath(run.path)


def _is_sibling(one: Member, other: Member) -> bool:
    """One seed with two results shows a difference that the settings do not hold, such as an edit to a neuron."""
    same_settings = None not in (one.seed, other.seed) and one.settings == other.settings
    return same_settings and (one.seed != other.seed or _same_model(one, other))


def _same_model(one: Member, other: Member) -> bool:
    return one.seed == other.seed and weights_fingerprint(one.lm.model) == weights_fingerprint(other.lm.model)


def _names(groups: list[list[Member]]) -> list[str]:
    """What each group's folders have in common, as `lif` for runs/lif-0 and runs/lif-1, if that tells them apart."""
    paths = [[os.path.normpath(member.name) for member in group] for group in groups]
    start = _common_start([path for own in paths for path in own]).rfind(os.sep) + 1
    firsts = [own[0][start:] for own in paths]
    stems = [re.sub(_SEED, "", _common_start(own)[start:]) if own[1:] else own[0][start:] for own in paths]
    for names in ([Path(stem).name for stem in stems], stems, firsts):
        if all(names) and len(set(names)) == len(names):
            return names
    return [f"{first} ({number})" for number, first in enumerate(firsts, 1)]


def _common_start(paths: list[str]) -> str:
    return os.path.commonprefix(paths)  # noqa: RUF071 (parts of a name are wanted)
