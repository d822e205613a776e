"""Running passes one at a time, to verify, print, time and count what each does."""

import sys
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from descant.ir.text import Style, print_ir
from descant.ir.verification import OpError, verify_module
from descant.passes.rewriting.pipeline import flattened
from descant.support.tables import tabulate


@dataclass(frozen=True)
class PassRunner:
    context: Context
    style: Style
    verify: bool
    print_after_all: bool
    print_between: bool
    print_times: bool
    print_statistics: bool

    def run(self, passes: Iterable[ModulePass], module: ModuleOp) -> None:
        previous: ModulePass | None = None
        for each in flattened(passes, module):
            if self.print_between and previous is not None:
                print(f"IR after {previous.name}:\n{module!s}\n\n\n")
            self._run_one(previous := each, module)

    def _run_one(self, each: ModulePass, module: ModuleOp) -> None:
        before = _count_ops(module) if self.print_statistics else None
        started = time.perf_counter()
        each.apply(self.context, module)
        seconds = time.perf_counter() - started
        if self.print_times:
            print(f"Pass {each.name} took {seconds} seconds")
        if before is not None:
            print(_statistics(each.name, seconds, before, _count_ops(module)), file=sys.stderr)
        try:
            if self.verify:
                verify_module(module)
        except OpError as error:
            # The custom syntax of an op may rely on its being valid.
            self._dump(each, module, " Failed", replace(self.style, generic=True))
            raise OpError.at(error.op, f"{each.name} left bad IR: {error}") from None
        self._dump(each, module, "", self.style)

    def _dump(self, each: ModulePass, module: ModuleOp, outcome: str, style: Style) -> None:
        if self.print_after_all:
            title = f"IR Dump After {type(each).__name__}{outcome} ({each.name})"
            text = print_ir(module, style, [*self.context.loaded_dialects])
            print(f"// -----// {title} //----- //\n{text}", end="", file=sys.stderr)


def _count_ops(module: ModuleOp) -> Counter[str]:
    return Counter(op.name for op in module.body.walk())


def _statistics(name: str, seconds: float, before: Counter[str], after: Counter[str]) -> str:
    rows = [(op, before[op], after[op]) for op in sorted(before | after)]
    table = tabulate(("op", "before", "after"), [*rows, ("total", before.total(), after.total())])
    return f"// Pass statistics for {name}: {seconds:.4f} s\n{table}\n"
