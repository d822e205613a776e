"""From typed functions to rewrite patterns, and from patterns to passes."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, get_args, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, RewritePattern
from xdsl.transforms.dead_code_elimination import region_dce
from xdsl.utils.exceptions import VerifyException

from descant.ir.builder import Replacement, apply_rule
from descant.ir.effects import is_dead
from descant.ir.origin import describe, name_of
from descant.passes.registry import register_pass
from descant.support.errors import DescantError, blaming

_MOST_LISTED = 12
_REWRITES_PER_OP = 1000


class Refusal(Exception):
    """Raised by a pattern to say why it cannot rewrite an op, in case nothing else does."""


class Pattern:
    """A function from an op and a builder to the op's replacement, or to None.

    The annotation of its first parameter says which ops it matches: a class, a union or an
    interface. Its keyword-only parameters are options of the pass.
    """

    def __init__(self, function: Callable[..., Replacement]):
        self.function = function
        self.name: str = function.__name__
        parameters = list(inspect.signature(function).parameters.values())
        positional = [p for p in parameters if p.kind is not p.KEYWORD_ONLY]
        hints = get_type_hints(function)
        matched = hints.get(positional[0].name) if len(positional) == 2 else None
        self.matches: tuple[Any, ...] = get_args(matched) or (matched,)
        if not all(isinstance(op, type) and issubclass(op, Operation) for op in self.matches):
            raise DescantError(
                f"the pattern {self.name} must take an op, annotated with its class, and a builder"
            )
        self.options = {p.name: (hints.get(p.name), p.default) for p in parameters[2:]}
        for name, (type_, default) in self.options.items():
            if type_ is None or default is inspect.Parameter.empty:
                raise DescantError(f"the option {name} of {self.name} needs a type and a default")


def pattern(function: Callable[..., Replacement]) -> Pattern:
    """Make a rewrite pattern of a function."""
    return Pattern(function)


class _Dispatcher(RewritePattern):
    """Tries on each op only the patterns that match its class."""

    def __init__(
        self,
        patterns: Sequence[Pattern],
        options: Mapping[str, Any],
        budget: int,
        keep: Callable[[Operation], bool] | None,
    ):
        self.rules = [
            (each, partial(each.function, **{name: options[name] for name in each.options}))
            for each in patterns
        ]
        self.by_class: dict[type[Operation], list[tuple[Pattern, partial[Replacement]]]] = {}
        self.refusals: dict[Operation, str] = {}
        self.budget = budget
        self.keep = keep

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.results and is_dead(op):
            rewriter.erase(op)
            return
        if type(op) not in self.by_class:
            self.by_class[type(op)] = [r for r in self.rules if isinstance(op, r[0].matches)]
        if not (rules := self.by_class[type(op)]) or (self.keep is not None and self.keep(op)):
            return
        for each, rule in rules:
            if self.budget < 0:
                raise DescantError(f"{describe(op)}: the pattern {each.name} rewrites without end")
            try:
                if apply_rule(rule, op, rewriter):
                    self.budget -= 1
                    return
            except Refusal as refusal:
                self.refusals[op] = str(refusal)
            except VerifyException as error:
                raise DescantError(
                    f"{describe(op)}: the pattern {each.name} built a bad op: {error}"
                ) from None


def apply_patterns(
    module: ModuleOp | FuncOp,
    patterns: Sequence[Pattern],
    options: Mapping[str, Any] | None = None,
    *,
    once: bool = False,
    keep: Callable[[Operation], bool] | None = None,
    budget: int = 0,
) -> dict[Operation, str]:
    """Rewrite until nothing changes, or in one forward walk. Returns the reasons for refusals."""
    budget += _REWRITES_PER_OP * sum(1 for _ in module.walk())
    dispatcher = _Dispatcher(patterns, options or {}, budget, keep)
    with blaming(None):
        PatternRewriteWalker(dispatcher, apply_recursively=not once).rewrite_region(module.body)
    if once:
        region_dce(module.body)
    return dispatcher.refusals


def check_legal(
    module: ModuleOp | FuncOp,
    pass_name: str,
    is_legal: Callable[[Operation], bool],
    refusals: Mapping[Operation, str] = {},
) -> None:
    """Fail with the user's name for each op that a lowering left behind."""
    left = dict.fromkeys(
        f"{describe(op)}: {refusals.get(op) or f'{pass_name} has no pattern for {name_of(op)}'}"
        for op in module.walk()
        if not isinstance(op, ModuleOp) and op.dialect_name() != "func" and not is_legal(op)
    )
    lines = list(left)[:_MOST_LISTED]
    if len(left) > len(lines):
        lines.append(f"and {len(left) - len(lines)} more")
    if len(lines) > 1:
        lines.insert(0, f"{pass_name} cannot lower these:")
    if lines:
        raise DescantError("\n  ".join(lines))


def make_pass(
    name: str, *patterns: Pattern, legal: Callable[[Operation], bool] | None = None
) -> type[ModulePass]:
    """Register a pass that applies the patterns until nothing changes.

    With `legal` it is a lowering, and fails if it leaves an op for which that is false.
    """

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        refusals = apply_patterns(op, patterns, dataclasses.asdict(self))
        if legal is not None:
            check_legal(op, name, legal, refusals)

    if not all(isinstance(each, Pattern) for each in patterns):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"the patterns of {name} must be functions marked with @pattern")
    options = {key: option for each in patterns for key, option in each.options.items()}
    made = dataclasses.make_dataclass(
        "".join(word.title() for word in name.split("-")),
        [(key, type_, dataclasses.field(default=value)) for key, (type_, value) in options.items()],
        bases=(ModulePass,),
        namespace={"name": name, "apply": apply},
        frozen=True,
    )
    if not all(str(each.function.__module__).startswith("descant.") for each in patterns):
        register_pass(made)
    return made
