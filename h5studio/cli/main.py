"""The choice between a command and the window."""

import os

from h5studio.cli.commands import COMMANDS
from h5studio.ops.table import OPERATIONS


def run(args: list[str]) -> int:
    """Run the program and give its exit status."""
    is_completing = "_H5STUDIO_COMPLETE" in os.environ
    names_files = not (args and args[0] in COMMANDS) and not any(a.startswith("-") for a in args)
    if names_files and not is_completing:
        # A double-click comes this way, and should not wait for click to be imported.
        from h5studio.cli.window import launch

        return launch(args)
    if not (args and args[0] in OPERATIONS):
        from h5studio.cli.group import dispatch

        return dispatch(args)
    from h5studio.workers.process import start_operation

    child = start_operation(args[0])
    from h5studio.cli.group import dispatch
    from h5studio.workers.worker import Worker

    with Worker(child=child) as worker:
        return dispatch(args, worker)
