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
        text: The text that the model reads, up to 4,096 tokens. By default, a short story.
        html: Write the page here, as one file that needs no network.
        data: Measure firing, sweeps and operations on this text file or folder.
        json: Print firing, sweeps and operations as one JSON object.
    """
    from urchin.analysis import report

    if html is None and not json:
        raise UrchinError("Say what to make: --html FILE, --json or both.")
    if html and html.exists() and html.suffix.lower() not in (".html", ".htm"):
        raise UrchinError(f"{html} exists and is not a page. Give --html a file name that ends in .html.")
    text = report.TEXT if text is None else text
    measured = report.measure(urchin.load(run, checkpoint), data, text) if data or json else None
    if html:
        report.page_of(*report.open_subject(run, checkpoint), text, measured).write(html)
        print(f"Wrote {html}.", file=sys.stderr)
    if json:
        print_json(measured)
