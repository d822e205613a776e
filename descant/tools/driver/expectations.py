"""The comments that `--verify-diagnostics` checks, as MLIR spells them.

// expected-error {{part of a message about this line}}
// expected-warning@+2 {{about the line after the next}}
// expected-error-re@below {{text with a {{reg(ular )?ex}} in it}}
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.utils.lexer import Input, Span

from descant.support.errors import DescantError
from descant.tools.driver.diagnostics import Diagnostic, pointing_at

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|(//.*)')
_START = re.compile(r"expected-(error|warning|note|remark)(-re)?(?=\s*(?:@|\{|$))")
_REST = re.compile(r"\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*")


@dataclass(frozen=True)
class Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """None for a diagnostic that has no place in the input."""
    comment: Span[str]

    def is_met_by(self, severity: str, line: int | None, message: str) -> bool:
        is_in_place = (severity, line) == (self.severity, self.line)
        return is_in_place and self.pattern.search(message) is not None


def read_expectations(source: Input[str]) -> list[Expectation]:
    comments = dict(_comments(source)) if "expected-" in source.content else {}
    found: list[Expectation] = []
    for line, start in comments.items():
        span = Span(start.start(), start.end(), source)
        if (rest := _REST.fullmatch(source.content, start.end(), start.endpos)) is None:
            raise _malformed(span, f"write this as {start[0]}@+1 {{{{message}}}}")
        where, text = rest.groups()
        target = None if where == "unknown" else line
        if where in ("above", "below"):
            target = line
            while target in comments:
                target += 1 if where == "below" else -1
        elif where not in (None, "unknown"):
            target = line + int(where)
        pattern = _pattern(text, span) if start[2] else re.compile(re.escape(text))
        found.append(Expectation(start[1], text, pattern, target, span))
    return found


def _comments(source: Input[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """The line number and the start of each expectation."""
    line, counted = 1, 0
    for token in _STRING_OR_COMMENT.finditer(text := source.content):
        if token.lastindex and (start := _START.search(text, token.start(), token.end())):
            line, counted = line + text.count("\n", counted, start.start()), start.start()
            yield line, start


def _pattern(text: str, comment: Span[str]) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    if any("{{" in literal for literal in parts[::2]):
        raise _malformed(comment, "a regular expression has no closing }}")
    try:
        return re.compile(
            "".join(f"(?:{x})" if n % 2 else re.escape(x) for n, x in enumerate(parts))
        )
    except (re.error, OverflowError) as error:
        raise _malformed(comment, f"the regular expression is not valid: {error}") from None


def _malformed(comment: Span[str], cause: str) -> DescantError:
    error = DescantError(pointing_at(comment, cause))
    error.names_file = True
    return error


def mismatches(
    file: str, expected: Sequence[Expectation], diagnostics: Sequence[Diagnostic]
) -> Iterator[str]:
    """A message for each unexpected diagnostic, and for each expectation that was not met."""
    met: set[int] = set()
    for each in diagnostics:
        line = None if each.span is None else each.span.get_location().line
        meets = {
            n for n, x in enumerate(expected) if x.is_met_by(each.severity, line, each.message)
        }
        met |= meets
        if not meets:
            message = f"unexpected {each.severity}: {each.message}"
            if each.span is None:
                yield f"{file}: {message}\n  It has no line; expect it with @unknown."
            else:
                yield pointing_at(each.span, message)
    for n, x in enumerate(expected):
        if n not in met:
            yield pointing_at(x.comment, f'expected {x.severity} "{x.text}" was not produced')
