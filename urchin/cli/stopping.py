"""Ctrl-C and SIGTERM as one `KeyboardInterrupt` that always arrives, so that every `finally` block cleans up."""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def stopping_on_signals(received: list[int]) -> Iterator[None]:
    """End the block with `KeyboardInterrupt` if a signal comes, and add its number to `received`.

    Python drops an exception that is raised in a destructor or a garbage collector's callback, and libraries catch
    some. So the request is repeated until the block ends. It waits for an import, since an extension module that is
    left half made can crash, and for clean-up that has begun. A second Ctrl-C waits for neither.
    """
    ended, report_unraisable = threading.Event(), sys.unraisablehook

    def insist() -> None:
        while not ended.wait(0.1):
            _thread.interrupt_main(signal.SIGTERM)

    repeater = threading.Thread(target=insist, daemon=True)

    def stop(number: int, frame: FrameType | None) -> None:
        impatient = number == signal.SIGINT and bool(received)
        if not received:
            received.append(number)
            repeater.start()
        if not ended.is_set() and (impatient or not (_is_importing(frame) or _is_stopping(sys.exception()))):
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    # A shell starts background jobs with Ctrl-C ignored, and means it.
    before = {number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    sys.unraisablehook = lambda lost: None if lost.exc_type is KeyboardInterrupt else report_unraisable(lost)
    try:
        yield
    except (Exception, SystemExit):
        if not received:  # else it is a library's own word for the interrupt
            raise
    finally:
        ended.set()
        if repeater.is_alive():
            repeater.join()
        sys.unraisablehook = report_unraisable
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt


def _is_importing(frame: FrameType | None) -> bool:
    return any("importlib._bootstrap" in caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))


def _is_stopping(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _is_stopping(error.__context__))
