"""The quantizer's report as an attribute of the module, so that a saved model still has it."""

import json
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr

from descant.ir.origin import text_of
from descant.ir.signature import REPORT_KEY
from descant.passes.quantization.report import Channel, Layer, Report
from descant.support.errors import DescantError, check_version

VERSION = 1


def _decibels(ratio: float | None) -> str | None:
    """As text, since JSON has no infinity. The digits are those that the report prints."""
    return None if ratio is None else f"{ratio:.1f}"


def with_report(module: ModuleOp, report: Report) -> ModuleOp:
    rows = [
        [x.name, x.operator, x.reason, _decibels(x.snr)]
        + ([] if (worst := x.worst_channel) is None else [_decibels(worst.snr), *worst[1:]])
        for x in report.layers
    ]
    text = json.dumps({"version": VERSION, "note": report.note, "layers": rows})
    (copy := module.clone()).attributes[REPORT_KEY] = StringAttr(text)
    return copy


def _layer(name: Any, operator: Any, reason: Any, snr: Any, *worst: Any) -> Layer:
    channel = Channel(float(worst[0]), int(worst[1]), int(worst[2])) if worst else None
    ratio = None if snr is None else float(snr)
    return Layer(str(name), str(operator), None if reason is None else str(reason), ratio, channel)


def stored_report(module: ModuleOp) -> Report | None:
    if REPORT_KEY not in module.attributes:
        return None
    try:
        stored = json.loads(text_of(module.attributes[REPORT_KEY]) or "")
        check_version(stored["version"], VERSION, "the quantizer's report")
        return Report(tuple(_layer(*row) for row in stored["layers"]), str(stored["note"]))
    except (LookupError, OverflowError, RecursionError, TypeError, ValueError):
        raise DescantError(f"its {REPORT_KEY} is damaged") from None
