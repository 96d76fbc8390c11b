"""Options that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from urchin.dynamics import Mode


def positive_int(text: str) -> int:
    """A whole number above zero, which may be written as 3e6."""
    value = positive_float(text)
    if not value.is_integer():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(value)


def positive_float(text: str) -> float:
    """A finite number above zero."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return value


def seed(text: str) -> int:
    """A seed that JAX and NumPy both take whole."""
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def comma_separated(text: str) -> list[str]:
    """An option's list of names."""
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("give at least one name")
    return names


def add_run(parser: argparse.ArgumentParser, checkpoint: bool = False) -> None:
    """The positional RUN, and optionally `--checkpoint`."""
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder")
    if checkpoint:
        parser.add_argument("--checkpoint", help="use this checkpoint, such as chck_10M, not the final weights")


def add_mode(parser: argparse.ArgumentParser) -> None:
    """`--mode` and `--sweeps`, for `mode_of`."""
    parser.add_argument("--mode", choices=("serial", "parallel"), help="how the spiking regions run (default: serial)")
    parser.add_argument(
        "--sweeps", type=positive_int, help="sweep the parallel mode exactly this often, instead of until it settles"
    )


def mode_of(args: argparse.Namespace) -> "Mode":
    """The mode that the options ask for."""
    from urchin.dynamics import Parallel, Serial
    from urchin.errors import UrchinError

    if args.mode == "serial" and args.sweeps:
        raise UrchinError("The serial mode has no sweeps: drop --sweeps, or use --mode parallel.")
    return Parallel(args.sweeps, chunk=256) if args.mode == "parallel" or args.sweeps else Serial()


def add_json(parser: argparse.ArgumentParser) -> None:
    """`--json`."""
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of a table")


def print_json(value: Any) -> None:
    """Print one line of JSON. A number that is not finite becomes null."""
    print(msgspec.json.encode(value).decode())


def add_settings(parser: argparse.ArgumentParser, example: str) -> None:
    """`--set`, which gathers (name, value) pairs."""
    text = f"change any setting in run.json, such as {example}; repeat it for more"
    parser.add_argument("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=text)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, msgspec.json.decode(value)
    except msgspec.DecodeError:
        return name, value
