"""Run a command, and turn whatever goes wrong into a message and an exit status."""

import errno
import io
import os
import signal
import sys
from itertools import takewhile
from typing import Annotated, NoReturn

import typer

from envkit import __version__
from envkit.cli import output
from envkit.cli.commands import LazyGroup
from envkit.errors import INTERRUPTED, EnvkitError, UsageError

app = typer.Typer(
    cls=LazyGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"envkit {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """TensorFlow, PyTorch and JAX on your cluster's GPUs, without root.

    \b
    envkit create tf-2.4-gpu --prefix $SCRATCH
    envkit doctor
    """


def _prepare_process() -> None:
    # A closed terminal and `kill` get the same clean-up as Ctrl-C. nohup still holds.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def run() -> None:
    """Parse the command line, run the command, and exit."""
    _prepare_process()
    arguments = sys.argv[1:]
    options = [] if arguments[:1] == ["run"] else [*takewhile("--".__ne__, arguments)]
    wants_json = "--json" in options
    # Unquoted and unset, `--prefix $SCRATCH` would take the next option for its directory.
    if "--prefix" in options:
        after = options.index("--prefix") + 1
        if after == len(options) or options[after].startswith("-"):
            arguments.insert(after, "")
    try:
        status = app(arguments, prog_name="envkit", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except typer.TyperException as error:
        _fail(_usage_error(error), wants_json)
    except EnvkitError as error:
        _fail(error, wants_json)
    except OSError as error:
        _fail(_from_os_error(error), wants_json)
    if status == INTERRUPTED:
        _fail(
            EnvkitError("Interrupted.", "It is safe to run the command again."), wants_json, status
        )
    sys.exit(status or 0)


def _fail(error: EnvkitError, wants_json: bool, status: int | None = None) -> NoReturn:
    output.print_error(error)
    if wants_json:
        # msgspec takes a while to import, and `--help` has no use for it.
        from envkit.cli.schemas.errors import Failure

        output.print_json(Failure(error=error.message, detail=error.detail, hint=error.hint))
    sys.exit(status or error.exit_status)


def _usage_error(error: typer.TyperException) -> UsageError:
    message = error.format_message()
    # A group without arguments raises its help as an error, of a class that typer keeps private.
    if type(error).__name__ == "NoArgsIsHelpError":
        typer.echo(message, err=True)
        sys.exit(UsageError.exit_status)
    context = getattr(error, "ctx", None)
    return UsageError(message, f"See `{context.command_path if context else 'envkit'} --help`.")


def _from_os_error(error: OSError) -> EnvkitError:
    full = "Free some space or inodes there (`envkit clean` may help), or choose another --prefix."
    hints = {
        errno.ENOSPC: full,
        errno.EDQUOT: full,
        errno.EROFS: "Run this on a node where it is writable, usually the login node.",
        errno.EACCES: "Check who owns it, or choose a --prefix of your own.",
    }
    place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
    hint = hints.get(error.errno or 0, "Check the path, and try again.")
    return EnvkitError(f"{place}{error.strerror or error}.", hint)
