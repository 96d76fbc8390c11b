from pathlib import Path

import urchin
from urchin.cli.options import Json, ModeOptions, Names, Run, print_json


def main(
    run: Run, /, *, data: Path, tasks: Names | None = None, mode: ModeOptions = ModeOptions(), json: Json = False
) -> None:
    """Score and fine-tune a run on every task that has data, and write the submission files.

    Args:
        data: The folder that holds multilingual/.
        tasks: Only these, such as zhoblimp,sib200_nl,pos,meco_l1_en.
    """
    from urchin.babylm import MULTILINGUAL, write_submission
    from urchin.babylm.submission import results_folder
    from urchin.evaluation.suite import evaluate

    lm = urchin.load(run)
    if tasks:
        folder = MULTILINGUAL.folder(results_folder(lm), mode=mode.build())
        results = evaluate(lm, MULTILINGUAL.only(*tasks), data, mode=mode.build(), out=folder)
    else:
        results = write_submission(lm, MULTILINGUAL, data, mode=mode.build())
    print_json(results.scores) if json else print(results)
