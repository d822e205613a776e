"""Bringing IR that an earlier release wrote up to date."""

from xdsl.dialects.builtin import UNKNOWN_LOC, IntegerAttr, ModuleOp, i64

from descant.ir.origin import NAME_ATTRIBUTES, Origin, name_tensor
from descant.ir.signature import IR_VERSION, VERSION_KEY


def migrate(module: ModuleOp) -> None:
    """Version 1, like IR that states no version, may have the user's names in its locations."""
    version = module.attributes.get(VERSION_KEY)
    if version is not None:
        if not isinstance(version, IntegerAttr) or version.value.data != 1:
            return
        module.attributes[VERSION_KEY] = IntegerAttr(IR_VERSION, i64)
    for op in module.walk():
        is_located = op.location is not UNKNOWN_LOC
        if is_located and op.results and NAME_ATTRIBUTES.isdisjoint(op.attributes):
            origin = Origin.of_location(op.location)
            op.attributes |= origin.node_attributes()
            name_tensor(op.results[0], origin.tensor)
