"""The machine as plain Verilog. Amaranth takes seconds to write it, so it is cached."""

from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import orjson

from descant.dialects.simd import machine as description
from descant.dialects.simd.machine import Machine
from descant.support.cache import cached, store
from descant.support.errors import DescantError
from descant.support.progress import working

TOP, LANE = "descant_accelerator", "descant_lane"


def _source_of(machine: Machine) -> str:
    """All that the text depends on."""
    folders = Path(__file__).parent, Path(description.__file__).parent
    files = sorted(file for folder in folders for file in folder.rglob("*.py"))
    about = repr(machine), version("descant"), version("amaranth")
    return "\n".join([*about, *(file.read_text("utf-8") for file in files)])


def verilog_of(machine: Machine) -> dict[str, str]:
    """The text of each file, by the name of its main module."""
    if find_spec("amaranth") is None:
        raise DescantError(
            "writing Verilog needs Amaranth; install it with pip install 'descant[fpga]'"
        )
    if (entry := cached(source := _source_of(machine))) is not None:
        return orjson.loads(entry)
    from descant.backends.fpga.hardware.export import convert

    with working("writing Verilog"):
        texts = convert(machine, TOP, LANE)
    store(source, orjson.dumps(texts))
    return texts
