"""What stock `xdsl-opt` learns when Descant is installed."""

from xdsl.universe import Universe
from xdsl.utils.target import Target

from descant.dialects import DIALECTS
from descant.passes.registry import PASSES


def _tabla_json() -> type[Target]:
    from descant.backends.tabla.driver import TablaJsonTarget

    return TablaJsonTarget


UNIVERSE = Universe(
    all_dialects=dict(DIALECTS), all_passes=dict(PASSES), all_targets={"tabla-json": _tabla_json}
)
