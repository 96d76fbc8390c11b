import os
import platform
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from urchin.cli import run_command
from urchin.data.outputs import output_folder


def wait_to_be_stopped():
    for _ in range(3000):
        time.sleep(0.01)
    pytest.fail("the command ran on")


def plain(number):
    signal.raise_signal(number)


def in_a_destructor(number):
    class Dying:
        def __del__(self):
            plain(number)

    Dying()


def caught(number):
    try:
        plain(number)
    except BaseException:
        return


def renamed(number):
    try:
        plain(number)
    except BaseException as error:
        raise RuntimeError("a library's own error") from error


@pytest.fixture
def in_the_foreground():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("arrive", [plain, in_a_destructor, caught, renamed])
def test_a_signal_stops_a_command_and_its_clean_up_finishes(arrive, number, tmp_path, capsys, in_the_foreground):
    cleaned, handler = [], signal.getsignal(number)

    def command():
        try:
            with output_folder(tmp_path / "out"):
                arrive(number)
                wait_to_be_stopped()
        finally:
            time.sleep(0.25)  # The request is repeated meanwhile.
            cleaned.append(True)

    with pytest.raises(SystemExit, match=str(128 + number)):
        run_command(command, [])
    assert capsys.readouterr().err == "Interrupted.\n"
    assert cleaned and not any(tmp_path.iterdir())
    assert signal.getsignal(number) == handler


def test_an_import_is_not_left_half_done(tmp_path, monkeypatch):
    (tmp_path / "slow_one.py").write_text("import signal\nsignal.raise_signal(signal.SIGTERM)\nwhole = True")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit, match="143"):
        run_command(wait_to_be_stopped, ["--import", "slow_one"])
    assert sys.modules.pop("slow_one").whole


def test_output_is_utf8_and_a_truncated_compiled_program_is_replaced(tmp_path):
    program = """
        import os, pathlib, jax, urchin.cli

        def command():
            square = jax.jit(lambda x: x * x)
            square(2.0)
            (entry,) = pathlib.Path(os.environ["URCHIN_CACHE"]).glob("compiled/*lambda*-cache")
            whole = entry.stat().st_size
            os.truncate(entry, whole // 2)
            jax.clear_caches()
            print("我们", square(2.0), entry.stat().st_size > 0.9 * whole)

        urchin.cli.run_command(command)
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"URCHIN_CACHE": str(tmp_path), "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], env=environment, capture_output=True)
    assert done.stdout.decode().split() == ["我们", "4.0", "True"]
    assert b"Warning" not in done.stderr


@pytest.mark.skipif(platform.libc_ver() < ("glibc", "2.35") or sys.platform != "linux", reason="needs glibc 2.35")
def test_a_command_reuses_a_large_block_that_another_thread_freed():
    script = """
import resource, threading
from urchin.cli import run_command
def main():
    for _ in range(2):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        thread = threading.Thread(target=lambda: b"x" * 2**27)
        thread.start(), thread.join()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
run_command(main)
"""
    first, second = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert second < first / 4
