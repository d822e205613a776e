"""The clock and the area on an ECP5-85k, and the time to write the Verilog of 64 lanes.

python benchmarks/fpga_synthesis.py [LANES]...
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import report_at_least

from descant.backends.fpga.synthesis import DEVICE, estimate, synthesize
from descant.backends.fpga.verilog import verilog_of
from descant.dialects.simd.machine import Machine

LARGE = Machine(64, 16, 2048, 512, 64, 64, 512)


def time_verilog() -> None:
    for what in ("not cached", "cached"):
        start = time.perf_counter()
        verilog_of(LARGE)
        print(f"Verilog of 64 lanes, {what}: {time.perf_counter() - start:.2f} s", flush=True)


def route(rtl: Path, lanes: int) -> None:
    machine = Machine(lanes, min(lanes, 16), 1024, 512, 64, 64, 512)
    for name, text in verilog_of(machine).items():
        (rtl / f"{name}.v").write_text(text, "utf-8")
    start = time.perf_counter()
    made = synthesize(rtl, machine, 80)
    detail = (
        f"{made.area.luts:,} LUTs (estimated at {estimate(machine).luts:,}), {made.flip_flops:,} "
        f"flip-flops, {made.area.multipliers} multipliers and {made.area.block_rams} block RAMs "
        f"of an {DEVICE}; the tools took {time.perf_counter() - start:.0f} s"
    )
    report_at_least(f"MHz of {lanes} lanes, placed and routed", made.megahertz, 80, detail)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        os.environ["DESCANT_CACHE"] = folder
        time_verilog()
        for lanes in sys.argv[1:] or (4, 8):
            route(Path(folder), int(lanes))
