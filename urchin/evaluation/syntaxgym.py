"""SyntaxGym's test suites (Gauthier et al. 2020): items in conditions and regions, and predictions about them.

A prediction is a formula such as `[(5;%ambiguous%) - (5;%control%)] > 0`, in which `(5;%control%)` is the sum of the
tokens' surprisals in region 5 of that condition, in bits, and `(*;%control%)` that of all regions. From tightest to
loosest its operators are `+ -`, `< > =` and `& |`, each read from the left. Round or square brackets group.
"""

import operator
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from urchin.data.text_files import read_fragments
from urchin.errors import UrchinError

_TOKEN = re.compile(r"\(\s*(\d+|\*)\s*;\s*%([^%]+)%\s*\)|(\d+\.?\d*(?:[eE][+-]?\d+)?|\.\d+)|\S")
_CLOSING = {"(": ")", "[": "]"}
_LEVELS = (
    (bool, {"&": operator.and_, "|": operator.or_}),
    (float, {"<": operator.lt, ">": operator.gt, "=": lambda a, b: abs(a - b) <= 1e-3 + 1e-5 * abs(b)}),
    (float, {"+": operator.add, "-": operator.sub}),
)
"""From loosest to tightest: what each level's operators take, and what they do. The tolerance is SyntaxGym's."""


class _Region(msgspec.Struct):
    region_number: int
    content: str


class _Condition(msgspec.Struct):
    condition_name: str
    regions: list[_Region]


class _Item(msgspec.Struct):
    item_number: int | str
    conditions: list[_Condition]


class _Formula(msgspec.Struct):
    formula: str


class _Meta(msgspec.Struct):
    name: str = ""
    metric: str = "sum"


class Suite(msgspec.Struct):
    """A suite as its file has it. `read_suite` puts the regions in order and checks the predictions."""

    items: list[_Item]
    meta: _Meta = msgspec.field(default_factory=_Meta)
    region_meta: dict[int, str] = {}
    predictions: list[_Formula | str] = []

    @property
    def formulas(self) -> list[str]:
        """The predictions."""
        return [each if isinstance(each, str) else each.formula for each in self.predictions]


def is_suite(path: Path) -> bool:
    """Whether a `.json` file opens as one object with a suite's keys, and not as JSON Lines."""
    opening = r'\s*\{\s*"(meta|region_meta|predictions|items)"\s*:'
    text = "".join(read_fragments(path))
    return bool(re.match(opening, text) or text.lstrip().startswith("{\n")) and '"conditions"' in text


def read_suite(path: Path) -> Suite:
    """The suite in a JSON file."""
    try:
        suite = msgspec.json.decode("".join(read_fragments(path)), type=Suite, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UrchinError(f"{path} is not a SyntaxGym suite: {error}. Mend it, or download it again.") from error
    if suite.predictions and suite.meta.metric != "sum":
        raise UrchinError(f"{path}: the metric is {suite.meta.metric!r}, and predictions are scored only by `sum`.")
    if not suite.items or not all(item.conditions for item in suite.items):
        raise UrchinError(f"{path} has no items, or an item without conditions. Add some.")
    for item in suite.items:
        place = f"{path}, item {item.item_number}"
        for condition in item.conditions:
            condition.regions.sort(key=lambda region: region.region_number)
            numbers = [region.region_number for region in condition.regions]
            if not numbers or numbers != list(range(1, len(numbers) + 1)):
                raise UrchinError(
                    f"{place}: `{condition.condition_name}` has the regions {numbers}. Number them from 1 without a "
                    "gap, and give an empty region an empty `content`."
                )
        zeros = {condition.condition_name: [0.0] * len(condition.regions) for condition in item.conditions}
        if len(zeros) < len(item.conditions):
            raise UrchinError(f"{place} has two conditions of one name. Rename one.")
        for formula in suite.formulas:
            try:
                holds(formula, zeros)
            except (ValueError, RecursionError) as error:
                raise UrchinError(f"{place}: cannot judge the prediction {formula[:200]!r}: {error}.") from error
    suite.meta.name = suite.meta.name or path.stem
    return suite


def holds(formula: str, bits: Mapping[str, Sequence[float]]) -> bool:
    """Whether a prediction is true of one item, given each condition's surprisals by region."""
    tokens = list(_TOKEN.finditer(formula))[::-1]

    def operand() -> Any:
        if not tokens:
            raise ValueError("it ends too soon")
        token = tokens.pop()
        region, condition, number = token.groups()
        if condition:
            if condition not in bits or not (region == "*" or 1 <= int(region) <= len(bits[condition])):
                raise ValueError(f"the item has no {token[0]}")
            return float(sum(bits[condition]) if region == "*" else bits[condition][int(region) - 1])
        if number:
            return float(number)
        if token[0] == "-":
            return -_require(float, operand())
        if token[0] in _CLOSING:
            value = expression(0)
            if tokens and tokens.pop()[0] == _CLOSING[token[0]]:
                return value
        raise ValueError(f"{token[0]!r} at character {token.start() + 1} is out of place or never closed")

    def expression(level: int) -> Any:
        if level == len(_LEVELS):
            return operand()
        (kind, operators), value = _LEVELS[level], expression(level + 1)
        while tokens and tokens[-1][0] in operators:
            value = operators[tokens.pop()[0]](_require(kind, value), _require(kind, expression(level + 1)))
        return value

    result = expression(0)
    if tokens:
        raise ValueError(f"{tokens[-1][0]!r} at character {tokens[-1].start() + 1} is out of place")
    return _require(bool, result)


def _require(kind: type, value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError("a number stands where a comparison belongs, or the reverse")
    return value
