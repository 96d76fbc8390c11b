from pathlib import Path

from urchin.cli.options import Json, ModeOptions, Names, Run, print_json


def main(
    run: Run, /, *, data: Path, tasks: Names | None = None, mode: ModeOptions = ModeOptions(), json: Json = False
) -> None:
    """Score and fine-tune a run on every task that has data, and write the submission files.

    Args:
        data: The folder that holds multilingual/.
        tasks: Only these, such as zhoblimp,sib200_nl,pos,meco_l1_en.
    """
    from urchin.experiments.multilingual import evaluate_multilingual

    results = evaluate_multilingual(run, data, tasks, mode.build())
    print_json(results.scores) if json else print(results)
