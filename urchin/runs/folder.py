"""The run folder. Nothing in it depends on its path, so it can be moved, and nothing in it is code.

run.json            the format version, the kind of run, and the settings that were asked for
model.json          the architecture
tokenizer.*         a language model's tokenizer
checkpoints/step_*  the two latest train states, for resuming (Orbax)
checkpoints/chck_*  the weights at BabyLM's counts of words seen (Orbax)
model.safetensors   the final weights
metrics.jsonl       one row for each logged step
summary.json        the final figures
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from urchin.config import convert, differences
from urchin.data.atomic import write_atomically
from urchin.data.locks import locked
from urchin.errors import UrchinError
from urchin.runs.files import read_json, write_json
from urchin.runs.migrations import migrate
from urchin.runs.pretrained import SCHEME, pretrained_name, working_copy

FORMAT = 2
LOCK = ".lock"
BITS = "weight_bits"
"""The setting that marks a copy with rounded weights."""
_BEFORE_TRAINING = (
    "run.json",
    "model.json",
    "tokenizer.model",
    "tokenizer.json",
    "token_counts.safetensors",
    "metrics.jsonl",
)

Settings = TypeVar("Settings")


class _Version(msgspec.Struct):
    format: int


class _Record(_Version):
    kind: str
    config: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """A run folder. Get one from `Run.open` to read it, or from `Run.claim` to train in it."""

    path: Path
    kind: str
    format: int = FORMAT
    shipped: bool = False
    """Whether `path` is the user's copy of a run that ships in the package."""

    def __str__(self) -> str:
        return SCHEME + self.path.name if self.shipped else str(self.path)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Run":
        """An existing run: a folder, or a name such as `pretrained:english`."""
        shipped = pretrained_name(path)
        folder = Path(path).resolve() if shipped is None else working_copy(shipped)
        record = folder / "run.json"
        if not record.is_file():
            reason = "has no run.json" if folder.is_dir() else "is not a folder"
            raise UrchinError(f"{path} is not a run: it {reason}. Give the folder that --out named in training.")
        if (version := read_json(record, _Version).format) > FORMAT:
            raise UrchinError(
                f"{path} has run format {version}, and this release reads up to {FORMAT}. Upgrade urchin-lm."
            )
        return cls(folder, read_json(record, _Record).kind, version, shipped is not None)

    @classmethod
    @contextlib.contextmanager
    def claim(cls, path: str | os.PathLike[str], kind: str, config: msgspec.Struct) -> Iterator["Run"]:
        """Lock a folder for training. It must be new, hold no trained step, or hold a run with this very `config`."""
        if pretrained_name(path) is not None:
            raise UrchinError(f"{path} belongs to the package. Go on from it with --init-from, into another --out.")
        folder = Path(path).resolve()
        record = folder / "run.json"
        if folder.is_file() or (not record.exists() and any(folder.glob("[!.]*"))):
            raise UrchinError(f"{path} holds something that is not a run. Choose a new or empty folder with --out.")
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder / LOCK, busy=f"Another process is training in {path}. Wait, or choose another --out."):
            if record.exists() and (run := cls.open(folder)).holds_work():
                run._require(kind, config)
            else:
                for name in reversed(_BEFORE_TRAINING):
                    (folder / name).unlink(missing_ok=True)
                run = cls.create(folder, kind, config)
            yield run

    @classmethod
    def create(cls, folder: Path, kind: str, config: msgspec.Struct | Mapping[str, Any] | None = None) -> "Run":
        """Mark a folder as a run."""
        write_json(folder / "run.json", _Record(FORMAT, kind, msgspec.to_builtins(config or {})))
        return cls(folder, kind)

    def holds_work(self) -> bool:
        """Whether it holds more than what is written before the first checkpoint."""
        others = {path.name for path in self.path.glob("[!.]*")} - {*_BEFORE_TRAINING, "checkpoints"}
        return bool(others or self.resumable() or self.milestones())

    def config(self, kind: type[Settings]) -> Settings:
        """The settings that the run was started with, as `kind` (`dict` for plain JSON)."""
        stored = read_json(self.path / "run.json", _Record).config
        try:
            return convert(migrate(stored, self.kind, self.format), kind)
        except msgspec.ValidationError as error:
            raise UrchinError(f"{self.path / 'run.json'} does not hold the expected settings: {error}.") from error

    def summary(self) -> dict[str, Any]:
        """The final figures, or nothing while the run is unfinished."""
        path = self.path / "summary.json"
        return read_json(path, dict) if path.exists() else {}

    def update_summary(self, figures: Mapping[str, Any]) -> None:
        """Add to the summary."""
        write_json(self.path / "summary.json", self.summary() | dict(figures))

    def metrics(self) -> list[dict[str, Any]]:
        """The logged rows, each with its `step`."""
        path = self.path / "metrics.jsonl"
        try:
            return msgspec.json.Decoder(dict).decode_lines(path.read_bytes()) if path.exists() else []
        except msgspec.DecodeError as error:
            raise UrchinError(f"Cannot read {path}: {error}. Restore it from a copy, or delete it.") from error

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        """Replace the logged rows."""
        write_atomically(self.path / "metrics.jsonl", msgspec.json.Encoder().encode_lines(rows))

    @property
    def weights(self) -> Path:
        """Where the final weights go. The file exists once training has ended."""
        return self.path / "model.safetensors"

    def checkpoint(self, name: str) -> Path:
        """Where the checkpoint of this name goes."""
        return self.path / "checkpoints" / name

    def milestones(self) -> list[str]:
        """The checkpoints by words seen, in order: `chck_1M`, `chck_2M`, ..."""
        return self._numbered("chck_", "M")

    def resumable(self) -> list[str]:
        """The saved train states, oldest first."""
        return self._numbered("step_", "")

    def unfinished_checkpoints(self) -> list[Path]:
        """What saves that were killed have left behind."""
        return list(self.path.glob("checkpoints/*.orbax-checkpoint-tmp*"))

    def _numbered(self, prefix: str, suffix: str) -> list[str]:
        # Orbax gives a checkpoint a longer name until it is whole.
        found = {p.name.removeprefix(prefix).removesuffix(suffix) for p in self.path.glob(f"checkpoints/{prefix}*")}
        return [f"{prefix}{number}{suffix}" for number in sorted(filter(str.isdecimal, found), key=int)]

    def _require(self, kind: str, config: msgspec.Struct) -> None:
        if self.kind != kind:
            changes = [f"it is a {self.kind} run"]
        elif BITS in self.config(dict):
            changes = ["it is a copy with 8-bit weights"]
        else:
            changes = list(differences(self.config(type(config)), config))
        if changes:
            raise UrchinError(
                f"{self.path} holds a different run: {'; '.join(changes[:3])}. "
                "Repeat its own command to resume it, or choose another --out."
            )
