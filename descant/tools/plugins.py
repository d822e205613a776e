"""`--load`, which every command has."""

from collections.abc import Sequence
from pathlib import Path

import click
from xdsl.passes import ModulePass

from descant.passes.registry import register_pass
from descant.support.errors import blaming
from descant.support.plugins import load_file
from descant.tools import paths

LOAD_HELP = "Run a Python file that adds dialects, ONNX operators, passes or back ends."


def load_plugin_files(files: Sequence[str]) -> None:
    """The pass classes that a file defines are registered for it."""
    for file in files:
        with blaming(file):
            for member in load_file(file).values():
                is_pass = isinstance(member, type) and issubclass(member, ModulePass)
                if is_pass and member.__module__ == Path(file).stem and hasattr(member, "name"):
                    register_pass(member)


_OPTION = click.Option(
    ["--load"],
    multiple=True,
    metavar="FILE.py",
    type=paths.INPUT,
    is_eager=True,
    expose_value=False,
    callback=lambda context, _, files: context.resilient_parsing or load_plugin_files(files),
    help=LOAD_HELP,
)


def with_load_option(command: click.Command) -> click.Command:
    if _OPTION not in command.params:
        command.params.append(_OPTION)
    return command
