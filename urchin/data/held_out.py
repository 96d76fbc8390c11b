"""The names that people give to training text and to held-out text."""

import re
from collections.abc import Iterable

from urchin.data.text_files import uncompressed_name

_TRAINING = re.compile(r"(?<![a-z])((pre)?train(ing)?|trn)(set|data|split)?(?![a-z])")
_HELD_OUT = r"dev(el|test)?|val(idation|id)?|(news)?test|tst|eval|(held|hold)[-_ ]?out"
_ALSO_HELD_OUT = r"development|testing|evaluation|validate|unseen"  # In a title these are ordinary words.
_LABEL = rf"({_ALSO_HELD_OUT}|{_HELD_OUT})([-_ ]?(set|data|split))?s?"
_WHOLE_PART = re.compile(rf"(^|[/.]){_LABEL}([-_ ]?\d[^/.]*)?($|[/.])")
_WORD = re.compile(rf"(?<![a-z])({_HELD_OUT})(set|data)?(?![a-z])")


def held_out_pair(names: Iterable[str]) -> tuple[str, str] | None:
    """A name of training text and one of held-out text, if there are both.

    A name marks held-out text by a whole part (`dev/`, `a.test`), or by a word that sets it off from other names.
    """
    spelled = {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", uncompressed_name(name)).lower() for name in names}
    others = {text: name for name, text in spelled.items() if not _WHOLE_PART.search(text)}
    training = next((text for text in others if _TRAINING.search(text)), None)
    unmarked = next((text for text in others if not _WORD.search(text)), None)
    for name, text in spelled.items():
        twins = [re.sub(_LABEL, word, text) for word in ("train", "training")]
        twins.append(re.sub(rf"[-_ ]{_LABEL}|{_LABEL}[-_ ]", "", text))
        beside = next((twin for twin in twins if twin != text and twin in others), None)
        if _WHOLE_PART.search(text):
            beside = beside or training or unmarked
        elif _WORD.search(text) and not _TRAINING.search(text):
            beside = beside or training
        if beside:
            return others[beside], name
    return None
