"""Opening the window from the command line."""

import gc
import os
from pathlib import Path

from h5studio.cli import printing
from h5studio.cli.commands import COMMANDS
from h5studio.cli.wildcards import expanded
from h5studio.core.errors import Error
from h5studio.files.session import has_display
from h5studio.files.urls import locate


def launch(args: list[str], *, new_window: bool = False) -> int:
    try:
        refuse_mistyped_command(args)
        if not has_display():
            raise Error(
                "there is no display, so the window cannot open",
                advice='Use a command such as "h5studio ls FILE" (see "h5studio --help"), or try '
                '"h5studio demo"',
            )
        files = [locate(name).absolute() for arg in args for name in expanded(arg)]
        return _open_window(files, new_window)
    except Error as error:
        printing.prepare_streams()
        printing.fail(error)
        return 2


def _open_window(files: list[Path], new_window: bool) -> int:
    from h5studio.workers.process import start_reader

    # The window collects garbage itself; see gui/loop/garbage_collection.py.
    gc.disable()
    # Started first, so that it loads HDF5 while this process loads Qt.
    reader = start_reader()
    try:
        from h5studio.gui.app import run

        return run(files, reader, new_window=new_window, on_fatal=_explain_fatal)
    except ImportError as error:
        raise _cannot_start(str(error)) from error
    finally:
        reader.kill()


def _explain_fatal(message: str) -> None:
    printing.fail(_cannot_start(message))


def _cannot_start(cause: str) -> Error:
    from h5studio.desktop.libraries import install_command, missing_libraries

    if missing := missing_libraries():
        return Error(
            f"the window needs system libraries that are missing: {', '.join(missing)}.\n"
            f"Install them with:  sudo sh -c '{install_command(missing)}'  and start again"
        )
    return Error(
        f"the window cannot start ({cause})",
        advice='Check that the display is reachable, or use the commands (see "h5studio --help")',
    )


def refuse_mistyped_command(args: list[str]) -> None:
    if args and args[0].isalpha() and not os.path.exists(args[0]):
        import difflib

        if close := difflib.get_close_matches(args[0].lower(), COMMANDS, n=1):
            raise Error(
                f'"{args[0]}" is neither a command nor a file', advice=f'Did you mean "{close[0]}"?'
            )
