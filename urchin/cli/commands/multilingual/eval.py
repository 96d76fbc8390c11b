from pathlib import Path

import urchin
from urchin.cli.commands.eval import report_download
from urchin.cli.options import Json, ModeOptions, Names, Run, print_results


def main(
    run: Run | None = None,
    /,
    *,
    data: Path,
    tasks: Names | None = None,
    download: bool = False,
    out: Path | None = None,
    mode: ModeOptions = ModeOptions(),
    json: Json = False,
) -> None:
    """Score and fine-tune a run on every task that has data, and write the submission files.

    Args:
        data: The folder that holds multilingual/.
        tasks: Only these, such as zhoblimp,sib200_nl,pos,meco_l1_en.
        download: First fetch the official data that --data lacks. This alone needs no RUN.
        out: Store the results under this folder, not under RUN/evaluation/.
    """
    from urchin.babylm import MULTILINGUAL, write_submission
    from urchin.babylm.download import download_multilingual_data
    from urchin.babylm.submission import results_folder
    from urchin.evaluation.suite import evaluate

    if download:
        report_download(download_multilingual_data(data), data, fatal=run is None)
    if run is None:
        if download:
            return
        raise urchin.UrchinError("Name the run to score: urchin multilingual eval RUN ...")
    lm = urchin.load(run)
    if tasks:
        folder = MULTILINGUAL.folder(out or results_folder(lm), mode=mode.build())
        results = evaluate(lm, MULTILINGUAL.only(*tasks), data, mode=mode.build(), out=folder)
    else:
        results = write_submission(lm, MULTILINGUAL, data, mode=mode.build(), out=out)
    print_results(results, json)
