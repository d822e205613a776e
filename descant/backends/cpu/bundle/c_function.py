"""Writing the functions of a bundle's C interface in LLVM IR, so that no C compiler is needed."""

from collections.abc import Callable, Sequence

from descant.backends.cpu.bundle.interface import Status
from descant.backends.cpu.llvm import NULL, Index, Value, constant, index
from descant.backends.cpu.numbers import Numbers
from descant.dialects.cpu.targets import TARGETS

_HUGE_PAGE, _CACHE_LINE = 2 << 20, 64
_MADV_HUGEPAGE = 14
MESSAGE = Value("%message", "ptr")


class Globals:
    """The constants and declarations of the module."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.declarations: set[str] = set()
        self._names: dict[str, Value] = {}

    def _constant(self, contents: str) -> Value:
        if contents not in self._names:
            self._names[contents] = name = Value(f"@constant{len(self._names)}", "ptr")
            self.definitions.append(f"{name.name} = private constant {contents}")
        return self._names[contents]

    def text(self, text: str) -> Value:
        """Every byte is escaped, so a user's name stays text."""
        data = text.encode().replace(b"\0", b"?") + b"\0"
        escaped = "".join(f"\\{byte:02X}" for byte in data)
        return self._constant(f'[{len(data)} x i8] c"{escaped}"')

    def table(self, entries: Sequence[Index], element: str = "i64") -> Value:
        listed = ", ".join(str(index(each)) for each in entries)
        return self._constant(f"[{len(entries)} x {element}] [{listed}]")


class CFunction(Numbers):
    """A function of the C interface. It uses only its architecture's baseline instructions."""

    def __init__(self, module: Globals):
        super().__init__(TARGETS["portable"])
        self.module, self.declarations = module, module.declarations

    def finish(self, head: str, result: object = "void") -> None:
        baseline = 'nounwind noinline "target-cpu"="generic" "target-features"=""'
        self.module.definitions.append(self.definition(f"{head} {baseline}", result))

    def is_null(self, pointer: Value) -> Value:
        return self.compare("eq", pointer, NULL)

    def fail_if(
        self,
        condition: Value,
        status: Status | Value,
        text: str | Value,
        clean_up: Callable[[], object] = lambda: None,
    ) -> None:
        def explain() -> None:
            clean_up()
            found = self.module.text(text) if isinstance(text, str) else text
            self.branch(self.compare("ne", MESSAGE, NULL), lambda: self.store(MESSAGE, found))

        self.return_if(
            condition, explain, status if isinstance(status, Value) else constant(status, "i32")
        )

    def free(self, pointer: Value) -> None:
        self.call("free", [pointer], "void")

    def copy(self, target: Value, source: Value, size: Value) -> None:
        self.call("llvm.memcpy.p0.p0.i64", [target, source, size, constant(0, "i1")], "void")

    def allocate(self, size: Index) -> Value:
        """Allocate memory that is aligned to a cache line or, if it is large, to a huge page.

        The result is null if that fails.
        """
        is_large = self.compare("sge", size := index(size), _HUGE_PAGE)
        unit = self.select(is_large, index(_HUGE_PAGE), index(_CACHE_LINE))
        whole = self.op("and", self.add(size, unit), self.sub(0, unit))
        block = self.call("aligned_alloc", [unit, whole], "ptr")
        advice = [block, self.op("and", size, -_HUGE_PAGE), constant(_MADV_HUGEPAGE, "i32")]
        self.branch(is_large, lambda: self.call("madvise", advice, "i32"))
        return block
