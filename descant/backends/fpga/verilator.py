"""Builds a folder's Verilog and the harness into a program, with Verilator."""

import os
import platform
import re
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

from descant.backends.fpga.encoding import BUS_BITS, Region
from descant.backends.fpga.verilog import TOP
from descant.dialects.simd.machine import WORD_BITS, Machine
from descant.support import progress
from descant.support.cache import cached, store
from descant.support.errors import DescantError
from descant.support.files import reading

_INSTALL = (
    "install it with `apt install verilator make g++` on Debian or Ubuntu, "
    "or with `conda install -c conda-forge verilator make cxx-compiler`"
)
_VERILATE = (
    f"--cc --exe --prefix Vtop --top-module {TOP} --Mdir . -Wno-fatal -Wno-lint -Wno-style "
    "--no-timing --x-assign 0 --x-initial 0"
).split()
_MAKE = "-f Vtop.mk VM_PARALLEL_BUILDS=0 OPT_GLOBAL=-O0 OPT_FAST=-O1".split()
_PORT = re.compile(r"VL_(IN|OUT)\w*\(&?(\w+),(\d+),(\d+)")


def _run(tool: str, *arguments: str, scratch: Path) -> subprocess.CompletedProcess[str]:
    if (path := shutil.which(tool)) is None:
        raise DescantError(f"running the Verilog needs {tool}; {_INSTALL}")
    # A make that started us must not pass its options on, and messages are searched in English.
    environment = os.environ | {"MAKEFLAGS": "", "LC_ALL": "C"}
    try:
        return subprocess.run(
            [Path(path).absolute(), *arguments],
            cwd=scratch,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise DescantError(f"cannot run {path}: {error.strerror}; {_INSTALL}") from None


def first_fault(log: str) -> str:
    lines = log.strip().splitlines() or ["it gave no reason"]
    return next((x for x in lines if re.search(r"(?i)error|\*\*\*", x)), lines[-1]).strip()[:300]


def _ports(machine: Machine) -> dict[str, tuple[str, int]]:
    """Those that the harness drives and reads, with their directions and widths."""
    address = Region.SCRATCH.address().bit_length()
    ports = {"clk": ("IN", 1), "rst": ("IN", 1)}
    for prefix, way, widths in (
        ("s_axis_t", "IN", {"data": WORD_BITS * machine.input_words, "last": 1}),
        ("m_axis_t", "OUT", {"data": WORD_BITS, "last": 1}),
        ("s_axil_aw", "IN", {"addr": address}),
        ("s_axil_w", "IN", {"data": BUS_BITS}),
        ("s_axil_b", "OUT", {}),
        ("s_axil_ar", "IN", {"addr": address}),
        ("s_axil_r", "OUT", {"data": BUS_BITS}),
    ):
        ports |= {prefix + name: (way, bits) for name, bits in {**widths, "valid": 1}.items()}
        ports[prefix + "ready"] = ("OUT" if way == "IN" else "IN", 1)
    return ports


def _check_ports(header: str, machine: Machine) -> None:
    found = {x: (way, int(high) - int(low) + 1) for way, x, high, low in _PORT.findall(header)}
    for name, (way, bits) in _ports(machine).items():
        if found.get(name) != (way, bits):
            raise DescantError(
                f"the Verilog does not suit the design's machine: {TOP} needs a {bits}-bit "
                f"{way.lower()}put {name}; compile the model again"
            )


def _build(names: dict[str, str], sources: list[str], machine: Machine, scratch: Path) -> None:
    made = _run("verilator", *_VERILATE, *sources, scratch=scratch)
    if made.returncode:
        fault = re.sub(r"source\d+\.v", lambda x: names.get(x[0], x[0]), first_fault(made.stderr))
        raise DescantError(f"Verilator cannot build the Verilog: {fault}")
    _check_ports((scratch / "Vtop.h").read_text("utf-8", "replace"), machine)
    made = _run("make", *_MAKE, f"-j{min(os.cpu_count() or 1, 4)}", scratch=scratch)
    if made.returncode and "Error 127" in made.stderr:
        missing = made.stderr.splitlines()[0]
        raise DescantError(f"running the Verilog needs a C++ compiler ({missing}); {_INSTALL}")
    if made.returncode:
        raise DescantError(f"Verilator's C++ does not compile: {first_fault(made.stderr)}")


def build(folder: Path, machine: Machine, scratch: Path) -> Path:
    """Build the simulator in the empty folder `scratch`, or take it from the cache."""
    paths = {f"source{n}.v": x for n, x in enumerate(sorted((folder / "rtl").glob("*.v")))}
    if not paths:
        raise DescantError("it has no Verilog in rtl/; compile the model again")
    sources = {"harness.cpp": files("descant.backends.fpga").joinpath("harness.cpp").read_bytes()}
    # Make and its shell see only our own names, whatever the user's are.
    for name, path in paths.items():
        with reading(path) as stream:
            sources[name] = stream.read()
    version = _run("verilator", "--version", scratch=scratch).stdout
    system = platform.system(), platform.machine(), platform.libc_ver()
    about = repr((version, system, _VERILATE, _MAKE, _ports(machine), sources))
    program = scratch / "Vtop"
    if (code := cached(about)) is not None:
        program.write_bytes(code)
        program.chmod(0o700)
        return program
    for name, text in sources.items():
        (scratch / name).write_bytes(text)
    with progress.working("Building the Verilog"):
        _build({name: f"rtl/{x.name}" for name, x in paths.items()}, [*sources], machine, scratch)
    store(about, program.read_bytes())
    return program
