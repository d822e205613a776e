"""A bundle's `start` and `stop`, and what a session holds. It is one array of 64-bit words."""

from collections.abc import Mapping
from itertools import accumulate

from descant.backends.cpu import driver, team
from descant.backends.cpu.bundle.c_function import CFunction, Globals
from descant.backends.cpu.bundle.interface import Status
from descant.backends.cpu.kernel import FAULT, SIZES, STEPS, TABLES
from descant.backends.cpu.llvm import NULL, Index, Value, constant, index
from descant.backends.cpu.plan import Plan

SESSION = Value("%session", "ptr")
_MOST_THREADS = 1024
_OWNER, _NUMBER, _HANDLE, _SEMAPHORE = range(4)
"""Positions in the record of a helper."""
_HELPER_WORDS = 8


class Session:
    def __init__(self, module: Globals, plan: Plan, bases: int, blocks: int):
        self.module, self.plan, self.block_count = module, plan, blocks
        lengths = {
            **dict.fromkeys(
                (
                    "model",
                    "threads",
                    "turn",
                    "last_turn",
                    "is_stopping",
                    "helpers",
                    "team",
                    "counters",
                ),
                1,
            ),
            "shared_work": 1,
            "fault": 3,
            "bases": bases,
            "blocks": 2 * blocks,
            "symbols": len(plan.program.symbols),
            "numbers": len(plan.program.results),
            "sizes": len(plan.sizes),
            "steps": driver.STEP_WORDS * len(plan.calls),
        }
        *starts, self._words = accumulate(lengths.values(), initial=0)
        self._starts = dict(zip(lengths, starts, strict=True))

    def at(self, f: CFunction, field: str, offset: Index = 0, session: Value = SESSION) -> Value:
        """The address of a field's word. A block is its address and then its capacity."""
        return f.offset(session, "i64", f.linear(self._starts[field], (offset, 1)))

    def get(
        self,
        f: CFunction,
        field: str,
        offset: Index = 0,
        element: str = "i64",
        session: Value = SESSION,
    ) -> Value:
        return f.load(self.at(f, field, offset, session), element)

    def _helper(self, f: CFunction, number: Index, word: int, session: Value = SESSION) -> Value:
        helpers = self.get(f, "helpers", 0, "ptr", session)
        return f.offset(helpers, "i64", f.linear(word, (number, _HELPER_WORDS)))

    def wake_helpers(self, f: CFunction) -> None:
        def wake(number: Index) -> None:
            flag = f.offset(self.get(f, "team", 0, "ptr"), "i64", f.add(index(number), team.AWAKE))
            was_awake = f.emit(f"atomicrmw xchg {flag}, i64 1 acq_rel", "i64")
            semaphore = self._helper(f, number, _SEMAPHORE)
            f.branch(f.compare("eq", was_awake, 0), lambda: f.call("sem_post", [semaphore], "i32"))

        f.loop(1, self.get(f, "threads"), wake)

    def _emit_helper(self) -> None:
        f, record = CFunction(self.module), Value("%record", "ptr")
        session = f.load(record, "ptr", 1, _OWNER)

        def turn() -> tuple[Value, list[Value]]:
            f.call("sem_wait", [f.offset(record, "i64", _SEMAPHORE)], "i32")
            goes_on = f.compare(
                "eq", driver.load_shared(f, self.at(f, "is_stopping", 0, session)), 0
            )
            own = [self.get(f, "team", 0, "ptr", session), f.load(record, "i64", 1, _NUMBER)]
            f.branch(goes_on, lambda: f.call_own("@help", own))
            return goes_on, []

        f.repeat(turn, [])
        f.finish("internal ptr @helper(ptr %record)", NULL)

    def _emit_stop(self, prefix: str) -> None:
        f = CFunction(self.module)
        f.return_if(f.is_null(SESSION))
        f.do(f"store atomic i64 1, {self.at(f, 'is_stopping')} release, align 8")

        def join(number: Index) -> None:
            f.call("sem_post", [semaphore := self._helper(f, number, _SEMAPHORE)], "i32")
            f.call("pthread_join", [f.load(self._helper(f, number, _HANDLE), "i64"), NULL], "i32")
            f.call("sem_destroy", [semaphore], "i32")

        f.loop(1, self.get(f, "threads"), join)
        f.loop(
            0, self.block_count, lambda n: f.free(self.get(f, "blocks", f.linear(0, (n, 2)), "ptr"))
        )
        for field in "helpers", "team", "counters":
            f.free(self.get(f, field, 0, "ptr"))
        f.free(SESSION)
        f.finish(f"void @{prefix}_stop(ptr %session)")

    def _start_helpers(self, f: CFunction, session: Value, wanted: Value) -> None:
        """If the system refuses a thread, the session goes on with those that it has."""
        f.store(self.at(f, "threads", 0, session), index(1))

        def start(_: Index) -> None:
            number = self.get(f, "threads", 0, session=session)
            record, handle, semaphore = (
                self._helper(f, number, n, session) for n in (_OWNER, _HANDLE, _SEMAPHORE)
            )
            f.store(record, session, _OWNER)
            f.store(record, number, _NUMBER)
            f.call("sem_init", [semaphore, constant(0, "i32"), constant(0, "i32")], "i32")
            error = f.call("pthread_create", [handle, NULL, Value("@helper", "ptr"), record], "i32")
            started = f.cast("zext", f.compare("eq", error, 0), "i64")
            f.store(self.at(f, "threads", 0, session), f.add(number, started))

        f.loop(1, wanted, start)

    def emit(self, prefix: str, constants: Mapping[int, int]) -> None:
        """`constants` has the offset in the weights for some bases."""
        self._emit_helper()
        self._emit_stop(prefix)
        f, model, out = CFunction(self.module), Value("%model", "ptr"), Value("%out", "ptr")
        f.store(out, NULL)
        wanted = f.cast("sext", Value("%threads", "i32"), "i64")
        wanted = f.intrinsic("smin", f.intrinsic("smax", wanted, 1), _MOST_THREADS)
        session, cause = (
            f.call("calloc", [index(self._words), index(8)], "ptr"),
            "there is no memory for a session",
        )
        f.fail_if(f.is_null(session), Status.OUT_OF_MEMORY, cause)
        words = {
            "helpers": f.mul(wanted, _HELPER_WORDS),
            "team": f.add(wanted, team.AWAKE),
            "counters": index(len(self.plan.calls) * driver.COUNTERS_PER_STEP),
        }
        made = {field: f.allocate(f.mul(count, 8)) for field, count in words.items()}
        for field, block in (made | {"model": model}).items():
            f.store(self.at(f, field, 0, session), block)
        for block in made.values():
            f.fail_if(
                f.is_null(block),
                Status.OUT_OF_MEMORY,
                cause,
                lambda: f.call_own(f"@{prefix}_stop", [session]),
            )
        f.loop(0, words["team"], lambda n: f.store(made["team"], index(0), n))
        f.store(made["team"], made["counters"], driver.COUNTERS)

        bases = self.at(f, "bases", 0, session)
        for base, field in (FAULT, "fault"), (SIZES, "sizes"), (STEPS, "steps"):
            f.store(bases, self.at(f, field, 0, session), base)
        f.store(bases, self.module.table(self.plan.tables.tolist()), TABLES)
        places = self.module.table([n for pair in constants.items() for n in pair])

        def place(number: Index) -> None:
            base, offset = (f.load(places, "i64", 1, f.linear(n, (number, 2))) for n in range(2))
            f.store(bases, f.offset(model, "i8", offset), base)

        f.loop(0, len(constants), place)
        self._start_helpers(f, session, wanted)
        f.store(made["team"], self.get(f, "threads", 0, session=session), driver.THREADS)
        f.store(out, session)
        f.finish(f"i32 @{prefix}_start(ptr %model, i32 %threads, ptr %out, ptr %message)", "i32 0")
