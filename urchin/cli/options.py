"""Options that several commands share. Annotate a command's parameter with one of these types."""

import dataclasses
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from cyclopts import Parameter

from urchin.errors import UrchinError

if TYPE_CHECKING:
    from urchin.dynamics import Mode
    from urchin.evaluation.results import Results


def parsed_by(parse: Callable[[str], Any], metavar: str) -> Parameter:
    """An option of one word, which `parse` reads or refuses with a `ValueError`."""
    return Parameter(converter=lambda _, words: parse(words[-1].value), n_tokens=1, accepts_keys=False, metavar=metavar)


def list_of(parse: Callable[[str], Any], metavar: str) -> Parameter:
    """An option that lists its values with commas."""

    def parse_each(text: str) -> list[Any]:
        if not (parts := [part.strip() for part in text.split(",") if part.strip()]):
            raise ValueError("give at least one value")
        return [parse(part) for part in parts]

    return parsed_by(parse_each, metavar)


def positive_int(text: str) -> int:
    """A whole number above zero, which may be written as 3e6."""
    if not (value := positive_float(text)).is_integer():
        raise ValueError(f"{text!r} is not a whole number")
    return int(value)


def positive_float(text: str) -> float:
    """A finite number above zero."""
    if not 0 < (value := float(text)) < math.inf:
        raise ValueError(f"{text!r} is not a number above zero")
    return value


def whole_number(text: str, most: int = 2**31 - 1) -> int:
    """A whole number from zero. By default, one that JAX and NumPy both take as a seed."""
    if not text.isdecimal() or int(text) > most:
        raise ValueError(f"{text!r} is not a whole number from 0 to {most}")
    return int(text)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"{text!r} is not NAME=VALUE")
    try:
        return name, msgspec.json.decode(value)
    except msgspec.DecodeError:
        return name, value


def _refuse_options(_: Any, texts: list[str]) -> None:
    """A text may start with a hyphen, but a mistyped option must not pass for one."""
    if mistyped := [text for text in texts if re.fullmatch(r"--[a-z][a-z-]*(=\S*)?", text)]:
        raise ValueError(f"there is no option {mistyped[0]}")


Count = Annotated[int, parsed_by(positive_int, "N")]
Positive = Annotated[float, parsed_by(positive_float, "NUMBER")]
Seed = Annotated[int, parsed_by(whole_number, "S")]
Names = Annotated[list[str], list_of(str, "A,B")]
Text = Annotated[str, Parameter(allow_leading_hyphen=True, metavar="TEXT")]
Texts = Annotated[list[str], Parameter(allow_leading_hyphen=True, validator=_refuse_options)]
Run = Annotated[str, Parameter(help="A run folder, pretrained:english, an exported model, or hf://owner/name.")]
Checkpoint = Annotated[str | None, Parameter(help="Use this checkpoint, such as chck_10M, not the final weights.")]
Json = Annotated[bool, Parameter(help="Print one JSON object instead of a table.")]
Settings = Annotated[
    dict[str, Any] | None,
    Parameter(
        name="--set",
        converter=lambda _, words: dict(_setting(word.value) for word in words),
        n_tokens=-1,
        consume_multiple=False,
        accepts_keys=False,
        metavar="NAME=VALUE",
        help="Change any setting in run.json, such as model.region.neurons=256. Repeat it for more.",
    ),
]


@Parameter(name="*")
@dataclasses.dataclass(frozen=True, kw_only=True)
class ModeOptions:
    """`--mode` and `--sweeps`.

    Args:
        mode: How the spiking regions run. By default, serial.
        sweeps: Sweep the parallel mode exactly this often, instead of until it converges.
    """

    mode: Literal["serial", "parallel"] | None = None
    sweeps: Count | None = None

    def build(self) -> "Mode":
        """The mode that the options ask for."""
        from urchin.dynamics import Parallel, Serial

        if self.mode == "serial" and self.sweeps:
            raise UrchinError("The serial mode has no sweeps: drop --sweeps, or use --mode parallel.")
        return Parallel(self.sweeps, chunk=256) if self.mode == "parallel" or self.sweeps else Serial()


def given(**options: Any) -> dict[str, Any]:
    """Those of the options that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def print_json(value: Any) -> None:
    """Print one line of JSON. A number that is not finite becomes null."""
    print(msgspec.json.encode(value).decode())


def print_results(results: "Results", json: bool) -> None:
    """Print the table or the scores, and then fail if an error kept any task from being scored."""
    print_json(results.scores) if json else print(results)
    results.require_no_refusal()
