"""Settings and figures as the cells of a table, for a page, a terminal or a model card."""

import math
import numbers
from collections.abc import Iterator, Mapping


def flatten(tree: Mapping[str, object], within: str = "") -> Iterator[tuple[str, object]]:
    """The leaves of nested settings or figures under their dotted names. A list is one leaf."""
    for name, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{within}{name}.")
        else:
            yield within + name, value


def format_value(value: object) -> str:
    """A table's cell: numbers to about four digits, and a dash for what is missing."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, list):
        return " · ".join(map(format_value, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, numbers.Real):
        return f"{float(value):,.0f}" if 1e3 <= abs(float(value)) < 1e9 else f"{float(value):.4g}"
    return str(value)
