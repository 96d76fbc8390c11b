import sys
from pathlib import Path

from urchin.cli.options import Json, Names, print_json
from urchin.data.outputs import check_output
from urchin.errors import UrchinError


def main(
    runs: list[str],
    /,
    *,
    data: Path | None = None,
    tasks: Names | None = None,
    dev: Path | None = None,
    html: Path | None = None,
    json: Json = False,
) -> None:
    """Compare runs. Those that differ only in their seed are grouped, and each group is tested against the first.

    The test treats both the seeds and a task's paradigms as samples.

    Args:
        runs: Run folders, pretrained:english, exported models, or hf://owner/name.
        data: Score the zero-shot tasks, from the folder that holds full_eval/. By default, stored scores are compared.
        tasks: With --data, only these, such as blimp,ewok.
        dev: Score every run on this text file or folder, in place of its own dev text.
        html: Also write a page with the learning curves here.
    """
    from urchin.analysis.comparing import compare
    from urchin.babylm import STRICT

    if tasks and not data:
        raise UrchinError("--tasks needs --data, the folder that holds full_eval/.")
    if html:
        check_output(html)
    comparison = compare(runs, data, STRICT.only(*tasks) if tasks else None, dev=dev)
    print_json(comparison) if json else print(comparison)
    if html:
        comparison.write(html)
        print(f"Wrote {html}.", file=sys.stderr)
