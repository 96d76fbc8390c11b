"""Callbacks for `fit` that copy the metrics to TensorBoard or Weights & Biases. Neither package is required."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import ModuleType

from urchin.errors import UrchinError


@contextmanager
def tensorboard(folder: str | Path) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Write event files into `folder`: `with tensorboard("runs/logs") as log: fit(..., callbacks=[log])`."""
    # An absolute path, because the writer takes what stands before a colon for a cloud service.
    with closing(package_of("tensorboard").SummaryWriter(str(Path(folder).resolve()))) as writer:

        def log(step: int, metrics: dict[str, float]) -> None:
            for name, value in metrics.items():
                writer.add_scalar(name, value, step)

        yield log


@contextmanager
def wandb(
    project: str | None = None, name: str | None = None, folder: Path | None = None
) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Log to a new Weights & Biases run, with its files in `folder`. The `WANDB_*` variables set the rest."""
    with package_of("wandb").init(project=project, name=name, dir=folder) as run:
        yield lambda step, metrics: run.log(dict(metrics), step=step, commit=True)  # else it waits for the next row


def package_of(tracker: str) -> ModuleType:
    """The package that a tracker needs."""
    package = "tensorboardX" if tracker == "tensorboard" else tracker
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise UrchinError(f"This tracker needs {package} ({error}): run `pip install {package}`.") from error
