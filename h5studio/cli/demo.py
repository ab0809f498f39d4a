"""`h5studio demo`."""

import contextlib
import filecmp
import tempfile
from pathlib import Path

import click

from h5studio.cli import printing
from h5studio.cli.window import launch
from h5studio.core.errors import UnexpectedError
from h5studio.files import demo as samples
from h5studio.files.session import has_display

_EXAMPLES = """\b
Examples:
  h5studio demo
  h5studio demo --terminal"""


@click.command(epilog=_EXAMPLES)
@click.option("--terminal", is_flag=True, help="Show the commands, even where there is a display.")
@click.pass_context
def demo(ctx: click.Context, terminal: bool) -> None:
    """Open the window on sample files: folds of a small CNN, and labelled images.

    Without a display it splits, merges and averages them in the terminal.
    """
    if not terminal and has_display():
        files = [str(file) for file in samples.working_copies()]
        ctx.exit(launch(files, new_window=ctx.find_root().params["new_window"]))
    if not terminal:
        printing.out("There is no display, so this shows the commands instead of the window.")
    with tempfile.TemporaryDirectory(prefix="h5studio-demo-") as folder, contextlib.chdir(folder):
        samples.working_copies(Path(folder))
        try:
            _tour(ctx.find_root())
        finally:
            # The working process holds the folder open, and Windows would not remove it.
            ctx.find_root().close()


def _tour(root: click.Context) -> None:
    def run(*words: str) -> None:
        printing.out(f"\n$ h5studio {' '.join(words)}")
        assert isinstance(root.command, click.Group)
        command = root.command.get_command(root, words[0])
        assert command is not None
        with command.make_context(words[0], list(words[1:]), parent=root) as context:
            command.invoke(context)

    run("ls", samples.IMAGES)
    run("split", samples.IMAGES, "--max-size", "64KiB", "-o", "parts")
    run("merge", *sorted(map(str, Path("parts").iterdir())), "-o", "merged.h5")
    if not filecmp.cmp(samples.IMAGES, "merged.h5", shallow=False):
        raise UnexpectedError("the merged file differs from the original", advice="Report this")
    printing.out(f"Compared again: merged.h5 is identical to {samples.IMAGES}.")
    run("average", *samples.FOLDS, "-o", "mean.h5")
    printing.out('\nThat was done in a temporary folder. "h5studio --help" lists all commands.')
