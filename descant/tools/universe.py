"""What stock `xdsl-opt` learns when Descant is installed."""

from xdsl.universe import Universe
from xdsl.utils.target import Target

from descant.ir.context import DIALECTS
from descant.passes.registry import PASSES


def _tabla_json() -> type[Target]:
    from descant.backends.tabla.driver import TablaJsonTarget

    return TablaJsonTarget


# xDSL lets no package replace a pass of its own.
_NEW_PASSES = {name: factory for name, factory in PASSES.items() if name != "cse"}

UNIVERSE = Universe(
    all_dialects=dict(DIALECTS), all_passes=_NEW_PASSES, all_targets={"tabla-json": _tabla_json}
)
