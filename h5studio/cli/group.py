"""The top-level command: help, version, and how every command ends."""

import importlib
import os
import signal
import sys
from typing import TYPE_CHECKING, cast

import click
from click.shell_completion import CompletionItem

from h5studio import __version__
from h5studio.cli import printing
from h5studio.cli.commands import COMMANDS
from h5studio.cli.wildcards import with_files_expanded
from h5studio.cli.window import launch, refuse_mistyped_command
from h5studio.core.errors import Error
from h5studio.ops.table import OPERATIONS

if TYPE_CHECKING:
    from h5studio.workers.worker import Worker

INTERRUPTED = 130
_EXAMPLES = """\b
Examples:
  h5studio model.h5 data.h5                open files in the window
  h5studio split model.h5 --max-size 90MiB -o parts
  h5studio merge parts/*.h5 -o model.h5
  h5studio average fold*.h5 -o mean.h5

Exit status: 0 done; 1 diff or check found something; 2 refused or failed."""


class _Commands(click.Group):
    """Imports a command's module only when it is used. Any other word names a file."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"h5studio.cli.{COMMANDS[cmd_name][0]}")
        if cmd_name in OPERATIONS and not hasattr(module, cmd_name):
            return cast(click.Command, module.command_for(OPERATIONS[cmd_name]))
        commands = (item for item in vars(module).values() if isinstance(item, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in COMMANDS:
            name, command, rest = super().resolve_command(ctx, args)
            if command and not ctx.resilient_parsing:
                rest = with_files_expanded(command, rest)
            return name, command, rest
        if not ctx.resilient_parsing:
            refuse_mistyped_command(args)
        return "", _window, args

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        if incomplete.startswith("-"):
            return click.Command.shell_complete(self, ctx, incomplete)
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        items = [CompletionItem(name, help=COMMANDS[name][1]) for name in names]
        return items or [CompletionItem(incomplete, type="file")]


_new_window = click.option(
    "--new-window", is_flag=True, help="Open another window, instead of using the running one."
)


@click.command()
@click.argument("files", nargs=-1, type=click.Path())
@_new_window
@click.pass_context
def _window(ctx: click.Context, files: tuple[str, ...], new_window: bool) -> None:
    """Open files in the window."""
    ctx.exit(launch(list(files), new_window=new_window or ctx.find_root().params["new_window"]))


@click.group(
    "h5studio",
    cls=_Commands,
    invoke_without_command=True,
    subcommand_metavar="[FILE...] | COMMAND [ARGS...]",
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
@_new_window
@click.pass_context
def program(ctx: click.Context, new_window: bool) -> None:
    """View, split, merge, average and edit HDF5 files and model weights.

    With files or no arguments, it opens the window.
    """
    if ctx.invoked_subcommand is None:
        ctx.exit(launch([], new_window=new_window))


def dispatch(args: list[str], worker: "Worker | None" = None) -> int:
    printing.prepare_streams()
    for name in ("SIGTERM", "SIGHUP"):
        # These then clean up as Ctrl+C does. Under nohup, SIGHUP stays ignored.
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        status = program.main(args, "h5studio", standalone_mode=False, obj=worker)
        printing.flush()
        return cast(int, status or 0)
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        printing.say("Cancelled.")
        return INTERRUPTED
    except Error as error:
        printing.fail(error)
    except (BrokenPipeError, printing.OutputClosed):
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        printing.fail(Error(error.strerror or str(error), file=error.filename))
    return 2
