"""The entry point: it turns a user's mistake into one line and an exit status."""

import gc
import io
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer

from anypca import __version__
from anypca._cli.compare import compare
from anypca._cli.demo import demo
from anypca._cli.fit import fit
from anypca._cli.impute import impute
from anypca._cli.inspect import inspect
from anypca._cli.methods import methods
from anypca._cli.revise import revise
from anypca._cli.stream import stream
from anypca._cli.terminal import ends_output, note, say
from anypca._cli.themes import themes
from anypca._cli.transform import transform
from anypca._device.choice import DeviceMemoryError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, inspect, themes, revise, fit, transform, impute, compare, stream, methods):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """PCA for any data: text, counts, answers, tables and streams. Start with 'anypca demo'."""
    if version:
        say(f"anypca {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


@cache
def _command() -> Any:
    return typer.main.get_command(app)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        return int(_command().main(arguments, "anypca", standalone_mode=False) or 0)
    except (ValueError, OSError, FloatingPointError, ImportError, DeviceMemoryError) as error:
        if sys.platform == "win32" and ends_output(error):  # elsewhere Typer sees to it
            return 1
        message, status = str(error), 1
    except MemoryError:
        message, status = "There is not enough memory for this input.", 1
    except Exception as error:
        # Typer exports no base class of its usage errors.
        if not hasattr(error, "format_message"):
            raise
        message, status = error.format_message(), 2
    note(f"Error: {' '.join(message.split())}")
    return status


def main() -> None:
    for output in (sys.stdout, sys.stderr):
        if isinstance(output, io.TextIOWrapper):
            # A console may lack a word's letters. Windows would give a file its own code page.
            encoding = None if output.isatty() else "utf-8"
            output.reconfigure(encoding=encoding, errors="backslashreplace")
    # Importing the libraries makes half a million objects that last. At its usual pace the garbage
    # collector visits them again and again, and once more at exit: a fifth of a small fit's time.
    gc.set_threshold(200_000)
    status = run()
    if "triton" not in sys.modules:  # PyTorch loads it, and it would list its objects as leaks
        gc.freeze()
    sys.exit(status)
