import sys
from pathlib import Path

import urchin
from urchin.cli.options import Checkpoint, Run, Text, print_json
from urchin.errors import UrchinError


def main(
    run: Run,
    /,
    *,
    checkpoint: Checkpoint = None,
    text: Text | None = None,
    html: Path | None = None,
    data: Path | None = None,
    json: bool = False,
) -> None:
    """Look inside a run: spikes, voltages, surprisal, weights, convergence and the cost of a token.

    Args:
        text: The text that the model reads, up to 4,096 tokens. By default, a piece of its dev text.
        html: Write the page here, as one file that needs no network.
        data: Measure firing, sweeps and operations on this text file or folder.
        json: Print firing, sweeps and operations as one JSON object.
    """
    from urchin.analysis.report import measure, write_report

    if html is None and not json:
        raise UrchinError("Say what to make: --html FILE, --json or both.")
    if html:
        write_report(run, html, text=text, data=data, checkpoint=checkpoint)
        print(f"Wrote {html}.", file=sys.stderr)
    if json:
        print_json(measure(urchin.load(run, checkpoint), data, text))
