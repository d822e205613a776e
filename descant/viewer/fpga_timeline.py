"""A generated accelerator's program as a timeline of its input stream and its lanes."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from descant.backends.fpga.design import Design
from descant.backends.fpga.instructions import Access, Instruction, waits
from descant.dialects.simd.machine import Memory
from descant.viewer.timeline import Timeline


def _place(access: Access) -> str:
    if access.memory is Memory.LITERAL:
        return str(access.base)
    terms = [f"{x}·i{n}".removeprefix("1·") for n, x in enumerate(access.strides) if x]
    address = " + ".join([str(access.base)] * bool(access.base or not terms) + terms)
    return f"{access.memory}[{address}]"


def _details(each: Instruction) -> Iterator[str]:
    """The stages are in the words and the order of the `simd` dialect."""
    formula, places = each.formula, {name: _place(x) for name, x in each.operands.items()}
    loops = [f"i{n} < {extent}" for n, extent in enumerate(each.extents)]
    arguments = formula.operands[: len(formula.operands) - formula.multiplies - bool(formula.join)]
    if combined := loops[each.kept :]:
        yield f"({', '.join(combined)}) of"
    listed = ", ".join(places[name] for name in arguments)
    is_plain = formula.function in ("copy", _action(each))
    yield listed if is_plain else f"{formula.function}({listed})"
    if formula.multiplies:
        yield f"times {places['c']}"
    if formula.join == "plus":
        yield f"plus {places['b']}"
    yield from (f"{key} {x}" for key in ("offset", "shift") if (x := getattr(formula, key)))
    if formula.clamps:
        yield f"clamp {formula.low} to {formula.high}"
    if formula.joins_last:
        yield f"{formula.join} {places['b']}"
    yield f"→ {_place(each.result)}"
    kept = f"for {', '.join(loops[: each.kept])}; " * bool(each.kept)
    spread = "on one lane" if each.lane_loop is None else f"i{each.lane_loop} over the lanes"
    yield f"({kept}{spread})"


def _action(each: Instruction) -> str:
    return each.formula.combiner if each.kept < len(each.extents) else each.formula.function


def timeline_of_design(design: Design, boxes: Sequence[int]) -> Timeline:
    """For one sample of a stream. `boxes` has one for each instruction."""
    machine, instructions = design.machine, design.instructions
    sizes = ", ".join(f"{name}={size}" for name, size in asdict(machine).items())
    facts = [("Machine", f"generated, with {sizes}"), ("Program", str(design))]
    timeline = Timeline(design.cycles_per_sample, facts)
    arrival = f"the next sample, {machine.input_words} words in each cycle → input"
    timeline.add(timeline.add_track("input"), range(design.transfers), "transfer", [arrival])
    lanes, cycle = timeline.add_track("lanes"), 1
    for each, wait, box in zip(instructions, waits(instructions, machine), boxes, strict=True):
        # Its first cycle fetches it.
        end = cycle + 1 + each.steps(machine)
        timeline.add(lanes, range(cycle, end), _action(each), _details(each), box)
        if wait:
            timeline.add(lanes, range(end, end + wait), "wait", ["for results to be written"])
        cycle = end + wait
    return timeline
