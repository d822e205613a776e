"""A model at each level of the compiler, with its ops sorted by the user's layers."""

import io
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.printer import Printer

from descant.api.model import Model
from descant.api.profiling import graph_copy
from descant.api.quantizing import quantize
from descant.dialects import is_quantized
from descant.dialects.tabla.nodes import NodesOp, TreeOp
from descant.ir.constants import ConstantBase
from descant.ir.context import new_context
from descant.ir.origin import NAME_ATTRIBUTES, Origin
from descant.ir.signature import main_function
from descant.ir.types import holds_floats, size_of
from descant.passes.pipelines import STAGES, after_passes, lower
from descant.passes.pipelines.steps import named
from descant.passes.quantization.convert_graph_to_quant import ConvertGraphToQuant
from descant.passes.quantization.profile import Profile
from descant.support.errors import DescantError, DescantWarning

_MOST_ELEMENTS, _MOST_LINES, _LONGEST_LINE = 4, 60, 400
_SCALES_OF_CHANNELS = re.compile(r"\{([^,{}]+),[^{}]{40,}\}>")


@dataclass(frozen=True)
class Level:
    ops: dict[str, list[Operation]] = field(default_factory=dict[str, list[Operation]])
    """By layer. Constants belong to none."""
    lines: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    absence: str | None = None
    """Why the model has no such level."""
    module: ModuleOp | None = None

    def node_counts(self, layer: str) -> Counter[str]:
        """TABLA's operations, from the shapes alone."""
        counts = Counter[str]()
        for op in self.ops.get(layer, ()):
            if isinstance(op, NodesOp):
                kind = op.name.removeprefix("tabla.")
                counts[f"{op.combiner.data} tree" if isinstance(op, TreeOp) else kind] += (
                    op.node_count()
                )
        return counts


class _NamelessPrinter(Printer):
    """The page shows a layer's names once, so its ops need not repeat them."""

    def print_op(self, op: Operation) -> None:
        attributes = op.attributes
        op.attributes = {key: x for key, x in attributes.items() if key not in NAME_ATTRIBUTES}
        try:
            super().print_op(op)
        finally:
            op.attributes = attributes


class _Lines:
    """Prints the ops of one function singly, with names that agree and without the weights."""

    def __init__(self) -> None:
        self._text = io.StringIO()
        self._printer = _NamelessPrinter(self._text)

    def _line_of(self, op: Operation) -> str:
        self._text.seek(0)
        self._text.truncate()
        if isinstance(op, ConstantBase) and size_of(op.result) > _MOST_ELEMENTS:
            self._printer.print_ssa_value(op.result)
            name = f" {op.weight}" if op.weight else ""
            self._printer.print_string(f" = {op.name}{name} … : {op.result.type}")
        else:
            self._printer.print_op(op)
        line = _SCALES_OF_CHANNELS.sub(r"{\1, …}>", self._text.getvalue().strip())
        return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…"

    def of(self, ops: list[Operation]) -> list[str]:
        read = (x.owner for op in ops for x in op.operands)
        shown = [*dict.fromkeys(op for op in read if isinstance(op, ConstantBase)), *ops]
        rest = [f"… and {len(shown) - _MOST_LINES:,} more"] * (len(shown) > _MOST_LINES)
        return [*map(self._line_of, shown[:_MOST_LINES]), *rest]


def _level(make: Callable[[], ModuleOp]) -> Level:
    try:
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            module = make()
    except DescantError as error:
        return Level(absence=str(error))
    ops: dict[str, list[Operation]] = defaultdict(list)
    for op in main_function(module).body.ops:
        if op.results and not isinstance(op, ConstantBase):
            ops[Origin.of(op).node].append(op)
    lines = _Lines()
    return Level(dict(ops), {name: lines.of(each) for name, each in ops.items()}, module=module)


def levels_of(
    module: ModuleOp, profile: Profile | None
) -> tuple[dict[str, Level], ModuleOp | None]:
    """Also the model in int8, if the profile made it so. The lower two levels are then of that."""
    dialects = {op.dialect_name() for op in module.walk()}
    start = next((stage for stage in ("simd", *STAGES[::-1]) if stage in dialects), "graph")

    def as_graph() -> ModuleOp:
        if start != "graph":
            raise DescantError(f"the model starts below this level, at {start}")
        return module

    def quantized() -> ModuleOp:
        if is_quantized(as_graph()):
            ConvertGraphToQuant().apply(new_context(), copy := graph_copy(module))
            return copy
        if profile is None:
            raise DescantError("the model is not quantized; give --profile to see it in int8")
        return quantize(Model(module), profile=profile).module

    levels = {"graph": _level(as_graph), "quantized": _level(quantized)}
    in_int8 = None if is_quantized(module) else levels["quantized"].module
    source = module if in_int8 is None else in_int8
    levels["dataflow"] = _level(lambda: lower(source, "dataflow"))
    levels["tabla"] = _level(lambda: lower(source, "tabla"))
    if start in ("dataflow", "simd") and not any(map(holds_floats, main_function(module).args)):
        is_lowered = start == "simd"
        levels["simd"] = _level(
            lambda: module if is_lowered else after_passes(module, named("lower-to-simd"))
        )
    return levels, in_int8
