"""The rules that a PE's instructions must follow. The Verilog itself does not check them."""

from collections.abc import Iterator, Sequence

from descant.backends.tabla.hardware.config import NM_WORDS
from descant.backends.tabla.hardware.instructions import OPCODES, Instruction, Kind, Source
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.hardware.timing import NW_DISTANCE
from descant.support.errors import DescantError

_MEMORIES = (Kind.ND, Kind.NW, Kind.NM)
_LINKS = (Kind.NEIGHBOUR, Kind.BUS)


def fault_at(program: Program, pe: int, number: int, cause: str) -> DescantError:
    node = program.node_of_instruction[pe][number]
    owner = f"; the instruction is for {program.dfg.describe(node)}" * (node in program.dfg.nodes)
    return DescantError(f"PE {pe}, instruction {number}: {cause}{owner}")


def sources_of(instruction: Instruction) -> Sequence[Source]:
    return instruction[1 : 1 + OPCODES[instruction.code].arity]  # pyright: ignore[reportReturnType]


def _broken_wiring(program: Program, pe: int, instruction: Instruction) -> Iterator[str]:
    config, opcode = program.config, OPCODES[instruction.code]
    (pu, position), sources = divmod(pe, config.pes_per_pu), sources_of(instruction)
    if not config.has(opcode, pe):
        yield f"the PE has no {opcode.name.lower()}"
    if position == 0 and (instruction.nw is not None or any(x.kind in _MEMORIES for x in sources)):
        yield "a head has no ND, NW or NM"
    uses_pu_link = any(kind in _LINKS and place & 1 for kind, place in sources)
    if position and (instruction.punb or instruction.pugb is not None or uses_pu_link):
        yield "only a head has links to other PUs"
    if len(sources) == 2 and (kind := sources[0].kind) == sources[1].kind:
        if kind in _LINKS:
            yield f"it has two {kind.name.lower()} sources"
        if kind not in (Kind.NONE, Kind.ALU) and sources[0] != sources[1]:
            yield f"{kind.name} has one read port, and it reads two words there"
    rings = (position, config.pes_per_pu), (pu, config.num_pus)
    for target, (own, size) in zip((instruction.pegb, instruction.pugb), rings, strict=True):
        if target is not None and (target - own) % size < 2:
            yield "a bus has no queue to the sender itself, or to its successor"
    for kind, place in sources:
        own, size = rings[place & 1]
        if kind is Kind.BUS and (place >> 1 >= size or (own - (place >> 1)) % size < 2):
            yield f"a bus has no queue from sender {place >> 1} to here"
        if kind is Kind.NM and place >= NM_WORDS:
            yield f"NM has {NM_WORDS} words"
        if kind is Kind.ND and place >= len(program.nd[pe]):
            yield f"ND word {place} is never loaded, so it would wait for ever"


def check_stream(program: Program, pe: int, instructions: Sequence[Instruction]) -> None:
    ni_writers: dict[int, int] = {}
    nw_writers: dict[int, int] = {}
    nodes = program.node_of_instruction[pe]
    for number, instruction in enumerate(instructions):
        if instruction.code not in OPCODES:
            raise fault_at(program, pe, number, f"there is no operation {instruction.code}")
        causes = [*_broken_wiring(program, pe, instruction)]
        for kind, place in sources_of(instruction):
            if kind is Kind.ALU and number == 0:
                causes.append("it reads the ALU before there is a result")
            if kind is Kind.NI and place not in ni_writers:
                causes.append(f"it reads NI word {place}, which nothing has written")
            if kind is Kind.NI and ni_writers.get(place) == number - 1:
                causes.append("the previous result must be read as ALU, and not from NI")
            if kind is Kind.NW and (writer := nw_writers.get(place)) is not None:
                node = program.dfg.nodes.get(nodes[number])
                if number - writer < NW_DISTANCE:
                    causes.append(f"NW word {place} is read {number - writer} after it is written")
                if node is not None and nodes[writer] not in (nodes[number], *node.args):
                    causes.append(f"NW word {place} is overwritten before this read of its weight")
        if causes:
            raise fault_at(program, pe, number, causes[0])
        if instruction.ni is not None:
            ni_writers[instruction.ni] = number
        if instruction.nw is not None:
            nw_writers[instruction.nw] = number
