"""The `descant` command."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from descant.support.memory import collector_paused
from descant.tools.console import command_line
from descant.tools.plugins import with_load_option

_COMMANDS = (
    "compile",
    "run",
    "profile",
    "quantize",
    "train",
    "gradcheck",
    "debug",
    "schedule",
    "simulate",
    "synthesize",
    "explore",
    "partition",
    "bench",
    "view",
)
_OPTIONS = "descant.options"

# As Python exits it would search all objects for cycles, which takes a tenth of a short command.
atexit.register(gc.freeze)


def _command(module: str) -> click.Command:
    with collector_paused():
        return with_load_option(import_module(f"descant.tools.{module}").command)


class _Commands(click.Group):
    """Imports only the subcommand that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[:2] == ["bench", "recsys"]:
            name, command, rest = "bench recsys", _command("bench_recsys"), args[2:]
        else:
            name, command, rest = super().resolve_command(ctx, args)
        for parameter in command.params if command else ():
            ctx.meta.get(_OPTIONS, []).extend((*parameter.opts, *parameter.secondary_opts))
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        with command_line(ctx.meta.setdefault(_OPTIONS, [])):
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="descant")
def main() -> None:
    """Compile, quantize, train and run machine-learning models, for TABLA or the CPU.

    \b
    Example:
      descant compile model.onnx -o model.json

    \b
    To complete commands and options in bash (or zsh, with zsh_source):
      eval "$(_DESCANT_COMPLETE=bash_source descant)"
    """
