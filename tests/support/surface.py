"""Descant's public names. Run as a program, it adds new ones to the pinned list, and drops none."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

import click
from support.reference import options_of

from descant.ir.context import DIALECTS
from descant.passes.registry import PASSES
from descant.tools.main import main

PINNED = Path(__file__).parents[1] / "samples/public_names.txt"
MODULES = [
    "descant",
    *(
        f"descant.{m}"
        for m in (
            "builder",
            "bundle",
            "dsl",
            "extend",
            "models",
            "onnx_backend",
            "passes",
            "runtime",
        )
    ),
]


def python_names():
    """A parameter that may be given by position is listed with that position."""
    for module in map(import_module, MODULES):
        for name in module.__all__:
            member, full_name = getattr(module, name), f"{module.__name__}.{name}"
            yield full_name
            is_ours = getattr(member, "__module__", "").startswith("descant")
            if is_ours and (inspect.isfunction(member) or dataclasses.is_dataclass(member)):
                for place, each in enumerate(inspect.signature(member).parameters.values()):
                    is_positional = each.kind <= each.POSITIONAL_OR_KEYWORD
                    yield f"{full_name}({f'{place}: ' * is_positional}{each.name})"


def command_names():
    context = click.Context(main)
    commands = {name: main.get_command(context, name) for name in main.list_commands(context)}
    _, bench_recsys, _ = main.resolve_command(context, ["bench", "recsys"])
    for name, command in (commands | {"bench recsys": bench_recsys}).items():
        yield f"descant {name}"
        for option in command.params:
            if isinstance(option, click.Option):
                yield from (f"descant {name} {x}" for x in (*option.opts, *option.secondary_opts))


def ir_names():
    for name, factory in PASSES.items():
        yield f"-p {name}"
        yield from (f"-p {name}{{{option}}}" for option in options_of(factory()))
    for factory in DIALECTS.values():
        yield from (each.name for each in (*factory().operations, *factory().attributes))


def names():
    return {*python_names(), *command_names(), *ir_names()}


def pinned():
    return set(PINNED.read_text("utf-8").splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{name}\n" for name in sorted(pinned() | names())), "utf-8")
