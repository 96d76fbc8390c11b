"""Plan, run and fit IsoFLOP scaling studies."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from urchin.cli.options import add_json, positive_float, positive_int, print_json, seed
from urchin.errors import UrchinError

if TYPE_CHECKING:
    from urchin.scaling.fits import StudyFit
    from urchin.scaling.study import Study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    def action(name: str, function: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        own = actions.add_parser(name, help=function.__doc__, description=function.__doc__)
        own.set_defaults(action=function)
        add_json(own)
        return own

    plan = action("plan", _plan)
    add_study(plan)
    plan.add_argument("--flops-per-second", type=positive_float, help="the speed to assume for the estimate of time")
    plan.add_argument("--save", type=Path, metavar="FILE", help="write the study as JSON, to edit and give to --study")

    train = action("run", _run)
    add_study(train)
    train.add_argument("--out", type=Path, default=Path("runs/scaling"), help="its folder (default: runs/scaling)")
    train.add_argument("--cell", type=_count, metavar="INDEX", help="train only this cell of the plan, for a job array")
    train.add_argument("--devices", type=positive_int, default=1, help="share each batch among this many (default: 1)")

    fit = action("fit", _fit)
    fit.add_argument(
        "runs", nargs="?", type=Path, metavar="RUNS.csv", help="columns params, tokens, loss[, tier_flops]"
    )
    fit.add_argument("--pilot", type=Path, metavar="FILE", help="a learning-rate pilot: columns width, lr, loss")
    fit.add_argument("--drop-highest", type=_count, default=0, metavar="N", help="leave out each arm's N worst losses")
    fit.add_argument(
        "--bootstrap", type=_count, default=1000, metavar="N", help="refits of the surface (default: 1000)"
    )
    fit.add_argument(
        "--extrapolate", type=positive_float, metavar="FLOPS", help="default: ten times the largest budget"
    )
    fit.add_argument("--html", type=Path, metavar="FILE", help="write the report, with its plots")


def run(args: argparse.Namespace) -> None:
    args.action(args)


def add_study(parser: argparse.ArgumentParser) -> None:
    """The options that choose a study and its text, for `study_of`."""
    add = parser.add_argument
    add("--study", default="laptop", help="laptop (the default), published, or a file from `plan --save`")
    add("--data", type=Path, metavar="PATH", help="the training text (default: the study's own, if it names any)")
    add("--dev", type=Path, metavar="PATH", help="the text to score (default: set aside from --data)")
    add("--tokenizer", type=Path, metavar="FILE", help="use this tokenizer instead of training one")
    add("--arms", type=_each(str.strip), metavar="A,B", help="of spikegpt, rwkv, transformer and urchin")
    add("--budgets", type=_each(positive_float), metavar="C,C", help="FLOPs, such as 1e12,1e13")
    add("--widths", type=_each(positive_int), metavar="D,D", help="at every budget (default: five around a guess)")
    add("--seeds", type=_each(seed), metavar="S,S", help="train the grid once with each")
    add("--held-back", type=positive_float, metavar="FLOPS", help="predict, then train, one run of this budget an arm")
    add("--no-pilot", action="store_true", help="keep the study's learning rates instead of tuning them")


def study_of(args: argparse.Namespace) -> "Study":
    """The study that the options ask for."""
    from urchin.scaling.study import load_study

    study = load_study(args.study)
    if args.budgets or args.widths:
        study = study.with_grid(args.budgets or [budget.flops for budget in study.budgets], args.widths)
    given = {name: getattr(args, name) for name in ("arms", "seeds", "held_back") if getattr(args, name)}
    return study.changed(**given, pilot=None if args.no_pilot else study.pilot)


def print_fit(fit: "StudyFit") -> None:
    """Print every table of a fit."""
    from urchin.scaling.sections import arm_sections, rate_sections, study_sections

    _print_tables(study_sections(fit))
    for arm, found in fit.arms.items():
        _print_tables((f"[{arm}] {title}", rows) for title, rows in arm_sections(found))
    _print_tables(rate_sections(fit))


def _plan(args: argparse.Namespace) -> None:
    """List a study's cells, with their tokens, learning rates and estimated time."""
    from urchin.runs.files import write_json
    from urchin.scaling.plan import plan, stages, total_flops

    study = study_of(args)
    tokens = study.source.tokens if study.source else None
    if args.data:
        from urchin.experiments.scaling import prepare_text

        text = prepare_text(study, args.data, args.dev, args.tokenizer)
        study, tokens = study.changed(vocab_size=text.tokenizer.vocab_size), text.tokens
    elif args.dev or args.tokenizer:
        raise UrchinError("--dev and --tokenizer belong to a corpus: give it with --data.")
    cells, speed = plan(study, tokens), args.flops_per_second or study.flops_per_second
    if args.save:
        if args.save.exists():
            raise UrchinError(f"{args.save} exists. Give --save a new file.")
        write_json(args.save, study)
    rows = [{"cell": index} | cell.row() | {"seconds": cell.flops / speed} for index, cell in enumerate(cells)]
    flops, ranges = total_flops(study, cells), stages(study, cells)
    if args.json:
        totals = {"flops": flops, "seconds": flops / speed, "corpus_tokens": tokens}
        return print_json({"cells": rows, "stages": ranges} | totals)
    hidden = ("params_multiplying", "params_non_embedding", "flops")
    _print_tables([("Cells", [{name: row[name] for name in row if name not in hidden} for row in rows])])
    print("Stages, in order: " + "; ".join(f"{role} {first}-{last}" for role, (first, last) in ranges.items()) + ".")
    print(f"{flops:.3g} FLOPs: about {flops / speed / 3600:.3g} hours at an assumed {speed:.3g} FLOP/s.")
    if study.pilot:
        print("The pilot will replace the grid's learning rates.")
    if tokens is None:
        print(f"The longest cell needs {max(cell.tokens for cell in cells):,} tokens. Give --data to check a corpus.")


def _run(args: argparse.Namespace) -> None:
    """Train the pilot, the grid and the held-back runs, then fit. Repeat the command to resume."""
    from urchin.experiments.scaling import open_study, prepare_text
    from urchin.training import Placement

    placement, study = Placement(args.devices), study_of(args)
    text = prepare_text(study, args.data, args.dev, args.tokenizer)
    folder = open_study(args.out, study, text, placement)
    if args.cell is not None:
        folder.train_cell(args.cell)
        return print_json({"cell": args.cell}) if args.json else None
    folder.train_pilots()
    folder.train_grids()
    folder.train_held_back()
    (print_json if args.json else print_fit)(folder.report())
    print(f"The report is {args.out / 'report.html'}.", file=sys.stderr)


def _fit(args: argparse.Namespace) -> None:
    """Fit a table of runs, ours or anyone's."""
    from urchin.scaling.fits import fit_study, without_highest
    from urchin.scaling.tables import read_pilot, read_runs

    if not args.runs and not args.pilot:
        raise UrchinError("There is nothing to fit. Give a table of runs, --pilot FILE, or both.")
    if args.html and args.html.suffix.lower() not in (".html", ".htm"):
        raise UrchinError(f"{args.html} is no name for a page. Give --html a file that ends in .html.")
    runs = without_highest(read_runs(args.runs), args.drop_highest) if args.runs else None
    pilot = read_pilot(args.pilot) if args.pilot else None
    fit = fit_study(runs, pilot, resamples=args.bootstrap, extrapolate=args.extrapolate)
    if args.html:
        from urchin.scaling.report import write_report

        write_report(args.html, fit, runs, pilot)
    (print_json if args.json else print_fit)(fit)


def _print_tables(sections: Iterable[tuple[str, Sequence[Mapping[str, object]]]]) -> None:
    import pandas as pd

    from urchin.analysis.pages import format_value

    for title, rows in sections:
        shown = pd.DataFrame([{name: format_value(value) for name, value in row.items()} for row in rows])
        print(f"{title}\n{shown.to_string(index=False)}\n")


def _each(parse: Callable[[str], object]) -> Callable[[str], list[object]]:
    return lambda text: [parse(part) for part in text.split(",")]


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) > 100_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 100000")
    return int(text)
