import sys
from pathlib import Path
from typing import Literal

import urchin
from urchin.cli.options import Run


def main(run: Run, /, *, to: Literal["hf", "stablehlo"], out: Path) -> None:
    """Write a run as a Hugging Face model folder, or its serial step as StableHLO.

    Args:
        to: hf is for Transformers, with every checkpoint. stablehlo is one step, for runtimes such as IREE.
        out: A new or empty folder.
    """
    from urchin.export.huggingface import export_huggingface
    from urchin.export.stablehlo import export_stablehlo

    {"hf": export_huggingface, "stablehlo": export_stablehlo}[to](urchin.load(run), out)
    print(f"Wrote {out}.", file=sys.stderr)
