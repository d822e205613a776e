"""What an ONNX file says about its model, such as the names of its classes.

It is kept in attributes of the module, so that it lasts until the model is exported again.
"""

import onnx
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from descant.ir.origin import text_of
from descant.ir.signature import REPORT_KEY

_PROPERTIES, _VERSION = "onnx.metadata_props", "onnx.model_version"
_TEXTS = "doc_string", "domain"


def metadata_of(model: onnx.ModelProto) -> dict[str, Attribute]:
    """protobuf hands over as bytes what is not UTF-8, and that is left out."""
    texts = {f"onnx.{name}": getattr(model, name) for name in _TEXTS}
    found: dict[str, Attribute] = {
        k: StringAttr(x) for k, x in texts.items() if x and type(x) is str
    }
    pairs = [(each.key, each.value) for each in model.metadata_props]
    pairs = [pair for pair in pairs if bytes not in map(type, pair)]
    found |= {key: StringAttr(text) for key, text in pairs if key == REPORT_KEY}
    if pairs := [pair for pair in pairs if pair[0] != REPORT_KEY]:
        found[_PROPERTIES] = ArrayAttr(ArrayAttr(map(StringAttr, pair)) for pair in pairs)
    return found | (
        {_VERSION: IntegerAttr(model.model_version, i64)} if model.model_version else {}
    )


def restore_metadata(module: ModuleOp, model: onnx.ModelProto) -> None:
    for name in _TEXTS:
        if text := text_of(module.attributes.get(f"onnx.{name}")):
            setattr(model, name, text)
    if isinstance(version := module.attributes.get(_VERSION), IntegerAttr):
        model.model_version = version.value.data
    if isa(pairs := module.attributes.get(_PROPERTIES), ArrayAttr[ArrayAttr[Attribute]]):
        for key, value in (map(text_of, pair) for pair in pairs if len(pair) == 2):
            model.metadata_props.add(key=key, value=value)
    if report := text_of(module.attributes.get(REPORT_KEY)):
        model.metadata_props.add(key=REPORT_KEY, value=report)
