"""A design as a folder: `design.json`, the words that the host loads, and the Verilog."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from descant.backends.fpga.design import Design, Placed
from descant.backends.fpga.encoding import encode
from descant.backends.fpga.instructions import Access, Instruction
from descant.backends.fpga.readme import readme_of
from descant.backends.fpga.verilog import verilog_of
from descant.backends.port_entries import entry_of, port_of
from descant.dialects.simd.formula import Formula
from descant.dialects.simd.machine import Machine, Memory
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError, InvalidOp, blaming, check_version, require
from descant.support.files import PathLike, digest_of, read_json_file, reading_text

VERSION = 1
MANIFEST = "design.json"


def is_design(folder: PathLike) -> bool:
    return Path(folder, MANIFEST).exists()


def _as_hex(words: Array | list[int]) -> str:
    """A word of 32 bits on each line, as `$readmemh` reads them."""
    return np.asarray(words).astype(">u4").tobytes().hex("\n", 4) + "\n"


def write_design(design: Design, folder: Path) -> None:
    def placed(each: Placed) -> dict[str, Any]:
        return entry_of(each.port) | asdict(each.access)

    manifest = {
        "descant_design": VERSION,
        "machine": asdict(design.machine),
        "cycles_per_sample": design.cycles_per_sample,
        "arguments": [*map(placed, design.arguments)],
        "results": [*map(placed, design.results)],
        "unset": design.unset,
        "image_words": {memory.value: len(image) for memory, image in design.images.items()},
        "image_digests": {
            x.value: digest_of(_as_hex(image).encode()) for x, image in design.images.items()
        },
        "instructions": [*map(asdict, design.instructions)],
    }
    texts = {
        **{f"rtl/{name}.v": text for name, text in verilog_of(design.machine).items()},
        **{f"{memory}.hex": _as_hex(image) for memory, image in design.images.items()},
        "program.hex": _as_hex(encode(design.instructions, design.machine)),
        "README.md": readme_of(design),
        MANIFEST: orjson.dumps(manifest, option=orjson.OPT_INDENT_2).decode() + "\n",
    }
    (folder / "rtl").mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")


def _read_hex(path: Path, count: int) -> Array:
    if not count:
        return np.zeros(0, INT32)
    with reading_text(path) as stream:
        try:
            words = np.frombuffer(bytes.fromhex(stream.read()), ">i4")
        except ValueError:
            raise DescantError("each line must be a word of 8 hexadecimal digits") from None
        if len(words) != count:
            raise DescantError(f"it has {len(words):,} words, and {MANIFEST} calls for {count:,}")
    return words.astype(INT32)


def _integers(*numbers: Any) -> tuple[int, ...]:
    require(all(type(each) is int for each in numbers), "a number is not an integer")
    return numbers


def _access(entry: Any) -> Access:
    base, *strides = _integers(entry["base"], *entry["strides"])
    return Access(Memory(entry["memory"]), base, (*strides,))


def _instruction(entry: Any, machine: Machine) -> Instruction:
    kept, _, *extents = _integers(entry["kept"], entry["lane_loop"] or 0, *entry["extents"])
    made = Instruction(
        Formula(**entry["formula"]),
        (*extents,),
        kept,
        entry["lane_loop"],
        {name: _access(each) for name, each in entry["operands"].items()},
        _access(entry["result"]),
        str(entry["origin"]),
    )
    made.check(machine)
    return made


def _placed(entry: Any, machine: Machine) -> Placed:
    port, access = port_of(entry), _access(entry)
    span, room = access.span(port.shape), machine.words(access.memory)
    is_inside = span.start >= 0 and max(span.stop, port.size) <= room
    require(
        is_inside and access.memory is not Memory.LITERAL, f"{port.name!r} is outside its memory"
    )
    return Placed(port, access)


def read_design(folder: PathLike) -> Design:
    with blaming(path := Path(folder, MANIFEST)):
        manifest = read_json_file(path)
        try:
            check_version(manifest["descant_design"], VERSION, "Descant's accelerator design")
            machine = Machine.of(manifest["machine"])
            program = [_instruction(each, machine) for each in manifest["instructions"]]
            require(
                0 < len(program) <= machine.instructions, "its program does not fit its machine"
            )
            arguments, results = [
                [_placed(x, machine) for x in manifest[key]] for key in ("arguments", "results")
            ]
            sizes = {x: manifest["image_words"][x.value] for x in (Memory.WEIGHTS, Memory.SCRATCH)}
            require(all(n <= machine.words(x) for x, n in sizes.items()), "an image is too large")
            unset, digests = [*map(str, manifest["unset"])], dict(manifest.get("image_digests", {}))
        except InvalidOp as error:
            raise DescantError(f"it is damaged: {error}") from None
        except (AttributeError, KeyError, TypeError, ValueError):
            raise DescantError("it is damaged, or is not the design of an accelerator") from None
    images = {x: _read_hex(Path(folder, f"{x}.hex"), count) for x, count in sizes.items()}
    for memory, image in images.items():
        if digests.get(memory.value, found := digest_of(_as_hex(image).encode())) != found:
            raise DescantError(
                f"{Path(folder, f'{memory}.hex')}: it is damaged, or of another design"
            )
    bits = encode(program, machine)
    if _as_hex(_read_hex(path := Path(folder, "program.hex"), len(bits))) != _as_hex(bits):
        raise DescantError(f"{path}: it is not the program of {MANIFEST}")
    return Design(machine, program, arguments, results, images, unset)
