"""The command line. Commands import JAX only once they run, so `--help` is quick."""

import gc
import importlib
import io
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, NoReturn

from cyclopts import App, CycloptsError, Parameter

from urchin.cli import commands
from urchin.cli.allocator import keep_freed_memory
from urchin.cli.compiled import keeping_compiled_programs
from urchin.cli.stopping import stopping_on_signals
from urchin.errors import UrchinError

_new_app = partial(
    App,
    default_parameter=Parameter(negative=(), allow_repeating=True),
    help_format="plaintext",
    help_epilogue="`--import MODULE` first imports your own classes, as `my` or `my.py`. Repeat it for more.",
    version_flags=(),
    print_error=False,
    exit_on_error=False,
)


def main(argv: Sequence[str] | None = None) -> None:
    """Run `urchin COMMAND ...`."""
    app = _new_app(name="urchin", help="Train, score and inspect spiking language models.")
    _add_commands(app, commands.__name__, sys.argv[1:] if argv is None else argv)
    _launch(app, argv)


def run_command(command: Callable[..., None], argv: Sequence[str] | None = None) -> None:
    """Run a function, such as a recipe's, as `urchin` runs its commands.

    Its keyword-only parameters become options and its docstring the help. It gets `--import`, and a user's mistake
    ends in a message, not a traceback. `urchin.cli.options` and `urchin.cli.training` have options to share.
    """
    _launch(_new_app(default_command=command), argv)


def _add_commands(app: App, package: str, words: Sequence[str]) -> None:
    """A module's `main` is a command, and a package a group of them. If `words` name one, only it is imported."""
    names = [found.name for found in pkgutil.iter_modules(sys.modules[package].__path__)]
    for name in [name for name in words[:1] if name in names] or names:
        module = importlib.import_module(f"{package}.{name}")
        if hasattr(module, "main"):
            app.command(module.main, name=name)
        else:
            _add_commands(app.command(_new_app(name=name, help=module.__doc__)), module.__name__, words[1:])


def _launch(app: App, argv: Sequence[str] | None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file or a pipe gets UTF-8, whatever the system's code page.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    if argv is None:
        gc.set_threshold(50_000)  # Imports make many objects and little garbage.
    command, modules = _parse(app, sys.argv[1:] if argv is None else argv)
    if argv is None:
        keep_freed_memory()
    signals: list[int] = []
    try:
        with stopping_on_signals(signals):
            _execute(command, modules)
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        if signals and argv is None:
            # XLA may still be compiling in another thread, which would crash Python's own shutdown.
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(128 + signals[0])
        raise SystemExit(128 + signals[0] if signals else 130) from None


def _parse(app: App, words: Sequence[str]) -> tuple[Callable[[], None], Sequence[str]]:
    try:
        # `--import` may stand anywhere, so it is taken out first. No word can be NUL, so `--` passes through.
        first = _new_app(default_command=_split_imports, help_flags=(), end_of_options_delimiter="\0")
        bound = first.parse_args(words)[1]
        words, modules = _split_imports(*bound.args, **bound.kwargs)
        command, bound, _ = app.parse_args(words)
    except CycloptsError as error:
        error.verbose = False
        _fail(" ".join(str(error).split()), 2)
    if command == app.help_print:
        app.help_print(bound.arguments["tokens"])
        sys.exit(0) if set(words) & set(app.help_flags) else _fail("Name a command.", 2)
    return partial(command, *bound.args, **bound.kwargs), modules


def _split_imports(
    *words: Annotated[str, Parameter(allow_leading_hyphen=True)],
    modules: Annotated[Sequence[str], Parameter(name="--import")] = (),
) -> tuple[Sequence[str], Sequence[str]]:
    return words, modules


def _execute(command: Callable[[], None], modules: Sequence[str]) -> None:
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a traceback for each error that it also raises
    try:
        with keeping_compiled_programs():
            for module in modules:
                _import(module)
            command()
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (UrchinError, OSError) as error:
        _fail(str(error))
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):  # XLA's word for it
            raise
        cause = str(error).partition("\n")[0][:200]
        _fail(f"Out of memory ({cause}). Use a smaller model, batch or length.")


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    raise SystemExit(status) from None


def _import(module: str) -> None:
    """Import a user's module by its name or its file. An error in its own code keeps its traceback."""
    file = Path(module) if module.endswith(".py") or os.sep in module else None
    folder, name = (file.parent, file.stem) if file else (Path(), module)
    sys.path.insert(0, str(folder.resolve()))
    try:
        found = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UrchinError(f"--import {module}: there is no such module in {folder.resolve()} or installed.") from None
    own = folder.resolve() / f"{name}.py"
    if (file or own.is_file()) and not Path(getattr(found, "__file__", None) or "").is_relative_to(folder.resolve()):
        raise UrchinError(f"--import {module}: the name {name} belongs to {found}. Give your file another name.")
