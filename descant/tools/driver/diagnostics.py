"""Errors and warnings with their place in the input, and how they are shown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from traceback import walk_tb
from types import FrameType
from typing import Any

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span

from descant.ir.origin import Origin, describe
from descant.ir.parser import InvalidText, IRParser
from descant.ir.verification import OpError
from descant.support.errors import DescantError

_SHOWN_COLUMNS = 200


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    message: str
    span: Span[Any] | None = None
    subject: str = ""
    """How the message names the op at `span`."""


def pointing_at(span: Span[Any], message: str) -> str:
    """`file:line:column: message`, then the source line, and a caret under that column."""
    text = span.input
    start = max(text.get_start_of_line(span.start), span.start - _SHOWN_COLUMNS)
    end = min(text.get_end_of_line(span.start), span.start + _SHOWN_COLUMNS)
    line = "".join(char if char.isprintable() else " " for char in text.content[start:end])
    return f"{span.get_location()}: {message}\n{line}\n{' ' * (span.start - start)}^"


class Failure(DescantError):
    """The error that ended the work on a module, worded for the terminal."""

    def __init__(self, shown: str, plain: str, diagnostics: Sequence[Diagnostic]):
        super().__init__(shown)
        self.plain = plain
        """As xDSL's driver would print it."""
        self.diagnostics = diagnostics
        self.is_syntax = False

    @staticmethod
    def in_text(error: ParseError | InvalidText) -> Failure:
        message, span = error.msg if isinstance(error, ParseError) else str(error), error.span
        shown = message if span is None else pointing_at(span, message)
        failure = Failure(shown, str(error).rstrip(), [Diagnostic("error", message, span)])
        failure.names_file, failure.is_syntax = span is not None, isinstance(error, ParseError)
        return failure

    @staticmethod
    def in_passes(error: Exception, diagnostics: Sequence[Diagnostic]) -> Failure:
        """A pass's error may name several generated ops, so notes give their source locations."""
        notes = (
            pointing_at(each.span, f"note: {each.subject} comes from here")
            for each in diagnostics
            if each.span is not None
        )
        failure = Failure("\n".join((str(error), *notes)), str(error), diagnostics)
        failure.names_file = isinstance(error, DescantError) and error.names_file
        return failure


class SourceMap:
    """Finds the text that an op was parsed from, or that the op which it replaced was.

    Passes hand an op's location on to the ops that they make from it. So each parsed op is given
    its own copy of its location, which prints and compares as before, and is known by its identity.
    """

    def __init__(self, module: ModuleOp, parser: IRParser | None = None):
        self._module = module
        self._spans: dict[int, tuple[LocationAttr, Span[str]]] = {}
        """Holding each location keeps its `id` from being used again."""
        if parser is None:
            return
        for op in module.walk():
            if (span := parser.span_of(op)) is not None:
                op.location = copy(op.location)
                self._spans[id(op.location)] = op.location, span

    def span_of(self, op: Operation) -> Span[str] | None:
        return found[1] if (found := self._spans.get(id(op.location))) else None

    def of_error(self, error: Exception) -> list[Diagnostic]:
        if isinstance(error, OpError):
            return [Diagnostic("error", str(error), self.span_of(error.op), describe(error.op))]
        return self.of_message("error", str(error), _frames_of(error))

    def of_message(
        self, severity: str, message: str, frames: Iterable[FrameType]
    ) -> list[Diagnostic]:
        """A diagnostic for each line that names an op as `describe` does, or else just one.

        Of several ops with that name, it means one that the reporting code, in `frames`, holds.
        """
        held = [x for frame in frames for x in frame.f_locals.values() if isinstance(x, Operation)]
        meant = {describe(op): [op] for op in reversed(held) if op.results}
        named: dict[str, list[Operation]] = {}
        for op in self._module.walk():
            named.setdefault(describe(op), []).append(op)
        named |= meant
        lines = message.split("\n")
        subjects = [_subject(line, named) for line in lines]
        found: list[Diagnostic] = []
        for at, subject in enumerate(subjects):
            if subject:
                own = (line for n, line in enumerate(lines) if n == at or not subjects[n])
                span = self._span_of_one(named[subject])
                found.append(Diagnostic(severity, "\n".join(own), span, subject))
        return found or [Diagnostic(severity, message)]

    def _span_of_one(self, ops: list[Operation]) -> Span[str] | None:
        """The first op's span if all come from one of the user's nodes, and otherwise None."""
        spans = [self.span_of(op) for op in ops]
        is_one = bool(str(Origin.of(ops[0]))) or all(span is spans[0] for span in spans)
        return spans[0] if is_one else None


def _frames_of(error: BaseException | None) -> Iterator[FrameType]:
    """From where the first error of the chain was raised, outwards."""
    if error is not None:
        yield from _frames_of(error.__cause__ or error.__context__)
        yield from reversed([frame for frame, _ in walk_tb(error.__traceback__)])


def _subject(line: str, names: Iterable[str]) -> str:
    """The first name that starts the line or one of its clauses, and the longest if several do."""
    clauses = f": {line.strip()} "
    starts = ((clauses.find(f": {name}{end}"), name) for name in names for end in ": ")
    return min(((at, -len(name), name) for at, name in starts if at >= 0), default=(0, 0, ""))[2]
