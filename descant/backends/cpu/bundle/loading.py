"""A bundle's `load` and `unload`. A model is its weights file, in memory."""

from descant.backends.cpu.bundle.c_function import CFunction, Globals
from descant.backends.cpu.bundle.interface import Status
from descant.backends.cpu.bundle.weights import WeightsFile
from descant.backends.cpu.llvm import NULL, Index, Value, constant, index
from descant.dialects.cpu.targets import Target

_EAX, _EBX, _ECX = range(3)
_X86_FEATURES = {
    **{name: (1, 0, _ECX, bit) for name, bit in {"fma": 12, "movbe": 22, "f16c": 29}.items()},
    **{name: (7, 0, _EBX, bit) for name, bit in {"bmi": 3, "avx2": 5, "bmi2": 8}.items()},
    **{
        f"avx512{x}": (7, 0, _EBX, n)
        for x, n in {"f": 16, "dq": 17, "cd": 28, "bw": 30, "vl": 31}.items()
    },
    "avx512vnni": (7, 0, _ECX, 11),
    "avxvnni": (7, 1, _EAX, 4),
    "lzcnt": (0x80000001, 0, _ECX, 5),
}
"""The leaf, subleaf, register and bit in which `cpuid` reports each."""
_OSXSAVE = 1, 0, _ECX, 27
_SAVED_STATES = {8: 0x06, 16: 0xE6}
"""By lanes, the registers that the operating system must save."""
_AT_HWCAP, _HWCAP_ASIMDDP = 16, 1 << 20
_PIECE = 1 << 18


def _cpuid(f: CFunction, leaf: int, subleaf: int, register: int) -> Value:
    words = "{i32, i32, i32, i32}"
    given = f"{constant(leaf, 'i32')}, i32 {subleaf}"
    constraints = "={ax},={bx},={cx},={dx},{ax},{cx}"
    found = f.emit(f'call {words} asm "cpuid", "{constraints}"({given})', words)
    return f.emit(f"extractvalue {found}, {register}", "i32")


def _check_processor(f: CFunction, target: Target) -> None:
    def need(word: Value, bits: int) -> None:
        cause = f"this processor lacks instructions of the bundle's target, {target.name}"
        f.fail_if(f.compare("ne", f.op("and", word, bits), bits), Status.WRONG_PROCESSOR, cause)

    if target.architecture == "aarch64":
        need(f.call("getauxval", [index(_AT_HWCAP)], "i64"), _HWCAP_ASIMDDP)
    elif target.architecture == "x86_64":
        need(f.cast("zext", f.compare("uge", _cpuid(f, 0, 0, _EAX), 7), "i32"), 1)
        for *place, bit in _OSXSAVE, *map(_X86_FEATURES.__getitem__, target.features):
            need(_cpuid(f, *place), 1 << bit)
        states = f.emit('call i32 asm sideeffect "xgetbv", "={ax},{cx},~{dx}"(i32 0)', "i32")
        need(states, _SAVED_STATES[target.lanes])


def _read(f: CFunction, file: Value, block: Value, weights: WeightsFile) -> Value:
    """Read the weights, and return whether the file differs from the one that was written.

    Each piece is checksummed while it is in the cache.
    """

    def piece(number: Index, total: Value, *sums: Value) -> list[Value]:
        start = f.mul(index(number), _PIECE)
        place, size = (
            f.offset(block, "i8", start),
            f.intrinsic("smin", f.sub(weights.size, start), _PIECE),
        )
        count = f.call("fread", [place, index(1), size, file], "i64")

        def add(word: Index, first: Value, second: Value) -> list[Value]:
            return [first := f.add(first, f.load(place, "i64", 1, word)), f.add(second, first)]

        return [f.add(total, count), *f.loop(0, f.op("udiv", count, 8), add, sums)]

    found = f.loop(0, -(-weights.size // _PIECE), piece, [index(0)] * 3)
    differs = f.compare("ne", f.call("fgetc", [file], "i32"), -1)
    for value, expected in zip(found, (weights.size, *weights.checksums()), strict=True):
        differs = f.op("or", differs, f.compare("ne", value, expected))
    return differs


def emit_loading(module: Globals, prefix: str, target: Target, weights: WeightsFile) -> None:
    f, model = CFunction(module), Value("%model", "ptr")
    f.store(model, NULL)
    _check_processor(f, target)
    file = f.call("fopen", [Value("%path", "ptr"), module.text("rbe")], "ptr")
    f.fail_if(f.is_null(file), Status.WRONG_WEIGHTS, "the weights file cannot be opened")
    block = f.allocate(weights.size)
    cause = "there is no memory for the weights"
    f.fail_if(
        f.is_null(block), Status.OUT_OF_MEMORY, cause, lambda: f.call("fclose", [file], "i32")
    )
    differs = _read(f, file, block, weights)
    f.call("fclose", [file], "i32")
    cause = "these are not the weights that were written with this code, or they are damaged"
    f.fail_if(differs, Status.WRONG_WEIGHTS, cause, lambda: f.free(block))
    f.store(model, block)
    f.finish(f"i32 @{prefix}_load(ptr %path, ptr %model, ptr %message)", "i32 0")

    (f := CFunction(module)).free(model)
    f.finish(f"void @{prefix}_unload(ptr %model)")
