"""A model at each level of the compiler, with its ops sorted by the user's layers."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from descant.api.model import Model
from descant.api.profiling import graph_copy
from descant.api.quantizing import quantize
from descant.dialects import is_quantized
from descant.dialects.tabla.nodes import NodesOp, TreeOp
from descant.ir.context import new_context
from descant.ir.origin import Origin
from descant.ir.signature import main_function
from descant.ir.types import holds_floats
from descant.passes.pipelines import STAGES, after_passes, lower
from descant.passes.pipelines.steps import named
from descant.passes.quantization.convert_graph_to_quant import ConvertGraphToQuant
from descant.passes.quantization.profile import Profile
from descant.passes.quantization.report import Report
from descant.support.errors import DescantError, DescantWarning
from descant.viewer.layers import Layers
from descant.viewer.listing import Listing


@dataclass(frozen=True)
class Level:
    ops: dict[str, list[Operation]] = field(default_factory=dict[str, list[Operation]])
    """The ops of each layer, by the layer's name."""
    constants: set[Operation] = field(default_factory=set[Operation])
    """The ops that depend on no input. They belong to no layer, but are listed with each reader."""
    absence: str | None = None
    """Why the model has no such level."""
    module: ModuleOp | None = None

    def node_counts(self, layer: str) -> Counter[str]:
        """Count a layer's TABLA operations by kind, from the shapes alone."""
        counts = Counter[str]()
        for op in self.ops.get(layer, ()):
            if isinstance(op, NodesOp):
                kind = op.name.removeprefix("tabla.")
                counts[f"{op.combiner.data} tree" if isinstance(op, TreeOp) else kind] += (
                    op.node_count()
                )
        return counts

    def _constants_of(self, ops: Sequence[Operation]) -> list[Operation]:
        found: dict[Operation, None] = {}
        pending = [*ops]
        while pending:
            for maker in (x.owner for x in reversed(pending.pop().operands)):
                if isinstance(maker, Operation) and maker in self.constants and maker not in found:
                    found[maker] = None
                    pending.append(maker)
        return [*reversed(found)]

    def listings(self, long_lists: dict[str, int]) -> dict[str, dict[str, Any]]:
        listing = Listing(long_lists)
        return {
            name: {"ops": listing.of(ops), "constants": listing.of(self._constants_of(ops))}
            for name, ops in self.ops.items()
        }


def _level(make: Callable[[], ModuleOp]) -> Level:
    try:
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            module = make()
    except DescantError as error:
        return Level(absence=str(error))
    ops: dict[str, list[Operation]] = defaultdict(list)
    constants: set[Operation] = set()
    for op in main_function(module).body.walk():
        # TABLA spends nodes even on what is constant.
        is_work = op.regions or isinstance(op, NodesOp)
        if op.results and not is_work and all(x.owner in constants for x in op.operands):
            constants.add(op)
        elif op.results or Origin.of(op).node:
            ops[Origin.of(op).node].append(op)
    return Level(dict(ops), constants, module=module)


class Levels(dict[str, Level]):
    def __init__(self, layers: Layers, profile: Profile | None):
        super().__init__()
        self._module = module = layers.model.module
        dialects = {op.dialect_name() for op in module.walk()}
        self._start = next((x for x in ("simd", *STAGES[::-1]) if x in dialects), "graph")
        self.report: Report | None = layers.report
        self.in_int8: ModuleOp | None = None
        """A float model as quantized with the profile. The lower levels are then made from it."""
        self["graph"] = _level(self._as_graph)
        self["quantized"] = _level(lambda: self._quantized(profile))
        source = module if self.in_int8 is None else self.in_int8
        self["dataflow"] = _level(lambda: lower(source, "dataflow"))
        self["tabla"] = _level(lambda: lower(source, "tabla"))
        if self._start == "simd":
            self["simd"] = _level(lambda: module)
        elif self._start == "dataflow" and not any(map(holds_floats, layers.function.args)):
            self["simd"] = _level(lambda: after_passes(module, named("lower-to-simd")))

    def _as_graph(self) -> ModuleOp:
        if self._start != "graph":
            raise DescantError(f"the model starts below this level, at {self._start}")
        return self._module

    def _quantized(self, profile: Profile | None) -> ModuleOp:
        if is_quantized(module := self._as_graph()):
            ConvertGraphToQuant().apply(new_context(), copy := graph_copy(module))
            return copy
        if profile is None:
            is_packed = any(op.dialect_name() == "quant" for op in module.walk())
            state = "only its weights are" if is_packed else "the model is not"
            raise DescantError(f"{state} quantized; give --profile to see it in int8")
        small = quantize(Model(module), profile=profile)
        assert isinstance(small.report, Report)
        self.in_int8, self.report = small.module, small.report
        return small.module
