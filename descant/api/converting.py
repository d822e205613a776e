"""Applying a quantization method to every form of a model, with a minimum SNR and a report."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from warnings import catch_warnings

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.api.calibration_data import pieces
from descant.api.model import Inputs, Model, without_fixed_inputs
from descant.api.profiling import in_best_form
from descant.api.quality import Samples, layers_to_keep, report_on
from descant.ir.signature import Signature
from descant.ir.sizes import NeedsFixedSizes
from descant.passes.quantization.conversion import SKIPPED, Conversion, Objection, layer_name
from descant.passes.quantization.preparation import is_weight
from descant.passes.quantization.report import Report
from descant.passes.rewriting.selection import selector
from descant.support.errors import DescantError, DescantWarning, blaming, counted

_FOR_BUDGET = "the least SNR needs it"
_MOST_LISTED = 8


@dataclass(frozen=True)
class Method:
    stays_input: Callable[[str], bool]
    """Whether an input that has a weight as its default is left an input."""
    normalize: Callable[[ModuleOp], FuncOp]
    start: Callable[[FuncOp, Objection], Conversion]
    skip: Sequence[str]
    min_snr: float | None
    require_all: bool
    kept: Collection[str] = ()
    """The layers that stay float so that the results reach `min_snr`."""

    def conversion(self, function: FuncOp) -> Conversion:
        is_skipped = selector(function, self.skip)

        def objection(op: Operation) -> str | None:
            is_kept = self.kept and layer_name(op) in self.kept
            return SKIPPED if is_skipped(op) else _FOR_BUDGET if is_kept else None

        return self.start(function, objection)

    def transform(self, module: ModuleOp) -> ModuleOp:
        conversion = self.conversion(self.normalize(module := module.clone()))
        conversion.run()
        conversion.warn_of_missing_ranges()
        self._check_whole(conversion)
        return module

    def _check_whole(self, conversion: Conversion) -> None:
        left = {
            layer_name(op): x for op, x in conversion.outcomes.items() if x not in (None, SKIPPED)
        }
        if self.require_all and left:
            lines = [f"{name!r}: {reason}" for name, reason in left.items()][:_MOST_LISTED]
            head = f"all must be quantized, but {counted(len(left), 'node')} would stay float:"
            raise DescantError("\n  ".join([head, *lines]))

    def judged(self, concrete: Model, data: Iterator[Inputs]) -> tuple["Method", Report]:
        """Choose the layers that must stay float for `min_snr`, and report on the result."""
        function = self.normalize(concrete.whole().module.clone())
        samples = Samples(function, (without_fixed_inputs(concrete, each) for each in data))

        def built(kept: Sequence[str]) -> Conversion:
            with catch_warnings(action="ignore", category=DescantWarning):
                (conversion := replace(self, kept=kept).conversion(function)).build()
            return conversion

        kept = () if self.min_snr is None else layers_to_keep(built, samples, self.min_snr)
        self._check_whole(final := built(kept))
        return replace(self, kept=kept), report_on(final, samples)


def convert(model: Model, method: Method, head: Sequence[Inputs]) -> Model:
    """Quantize a model by this method. `head` holds the batches on which the SNR is measured."""

    def judged(concrete: Model) -> tuple[Method, Report]:
        return method.judged(concrete, (x for batch in head for x in pieces(model, batch)))

    with blaming(model.source):
        if head:
            method, report = in_best_form(model, next(pieces(model, head[0])), judged)
        else:
            try:
                method, report = judged(model.general() if model.has_general_form else model.flat())
            except NeedsFixedSizes as error:
                if method.min_snr is not None:
                    raise DescantError("a least SNR needs sample data to be measured on") from None
                cause = str(error).removeprefix(f"{model.source}: ")
                report = Report((), f"There is no report without sample data or shapes: {cause}")
    signature = Signature(model.declared, model.outputs)
    weights = [
        x.name for x in model.declared if is_weight(x, signature) and not method.stays_input(x.name)
    ]
    result = model.transformed(method.transform, without=weights)
    result.report = report
    return result
