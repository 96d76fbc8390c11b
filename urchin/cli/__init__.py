"""The command line. Commands import JAX only once they run, so `--help` is quick."""

import argparse
import importlib
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence

from urchin.cli import commands
from urchin.errors import UrchinError

Command = Callable[[argparse.Namespace], None]


def main(argv: Sequence[str] | None = None) -> None:
    """Run `urchin COMMAND ...`."""
    parser = argparse.ArgumentParser(prog="urchin", description="Train, score and inspect spiking language models.")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        text = module.__doc__ or ""
        command = choices.add_parser(found.name, help=text.partition("\n")[0], description=text)
        module.add_arguments(command)
        command.set_defaults(_run=module.run)
    args = parser.parse_args(argv)
    _execute(args._run, args)


def run_command(
    add_arguments: Callable[[argparse.ArgumentParser], None],
    run: Command,
    description: str | None,
    argv: Sequence[str] | None = None,
) -> None:
    """Run a recipe as a command is run: a user's mistake ends in a message, not a traceback."""
    parser = argparse.ArgumentParser(description=description)
    add_arguments(parser)
    _execute(run, parser.parse_args(argv))


def _execute(run: Command, args: argparse.Namespace) -> None:
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a traceback for each error that it also raises
    try:
        _keep_compiled_programs()
        run(args)
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (UrchinError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):  # XLA's word for it
            raise
        cause = str(error).partition("\n")[0][:200]
        print(f"error: Out of memory ({cause}). Use a smaller model, batch or length.", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt as interrupt:
        print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        raise SystemExit(130) from None


def _keep_compiled_programs() -> None:
    import jax

    from urchin.data.locations import cache_folder

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
