"""The kernel of `graph.forest`.

A step down a tree waits for two loads in a row, and its direction cannot be predicted. So several
trees are walked side by side, without branches, until all have reached a leaf.
"""

from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.backends.cpu.loops import combine
from descant.backends.cpu.numbers import in_register
from descant.dialects.graph import ForestOp
from descant.ir.types import dtype_of, shape_of
from descant.support.arrays import INT32

_TREES = 6
"""How many trees are walked together, which is as many as have their nodes in registers."""
_ROWS = 128
"""Each group of trees serves this many rows, while it is in the cache."""
_LANES = 16
_NEUTRAL = {"sum": 0, "min": float("inf"), "max": float("-inf")}


def _leaves(k: Kernel, op: ForestOp, row: Index, first: Index, count: int) -> list[Value]:
    width, dtype, total = shape_of(op.input)[1], dtype_of(op.input), shape_of(op.nodes)[0]

    def number(tensor_at: Value, at: Index, limit: int) -> Value:
        found = k.cast("zext", k.load(tensor_at, "i32", 1, at), "i64")
        k.check_index(found, INT32, limit, op)
        return found

    def step(turn: Value, *nodes: Value) -> tuple[Value, list[Value]]:
        moved, has_moved = list[Value](), index(0)
        for node in nodes:
            entry = k.offset(k.pointer(op.nodes), "i64", node)
            x = k.read(k.pointer(op.input), dtype, k.linear(number(entry, 0, width), (row, width)))
            is_second = k.compare("ole", x, k.read(k.pointer(op.thresholds), dtype, node))
            child = k.cast("zext", k.load(entry, "i32", 1, 1), "i64")
            moved.append(k.add(child, k.cast("zext", is_second, "i64")))
            k.check_index(moved[-1], INT32, total, op)
            has_moved = k.op("or", has_moved, k.op("xor", moved[-1], node))
        has_turns = k.compare("slt", turn, op.depth.value.data)
        return k.op("and", has_turns, k.compare("ne", has_moved, 0)), [k.add(turn, 1), *moved]

    roots = [number(k.pointer(op.roots), k.linear(n, (first, 1)), total) for n in range(count)]
    return [*k.repeat(step, [index(1), *roots])[1:]] if op.depth.value.data else roots


def emit_forest(k: Kernel, op: ForestOp) -> None:
    (rows, columns), (trees,), result = op.shape, shape_of(op.roots), k.pointer(op.result)
    k.work = rows * trees * (op.depth.value.data + 1) * 8

    def add_trees(row: Index, first: Index, count: int) -> None:
        leaves = _leaves(k, op, row, first, count)

        def strip(column: Index, lanes: int) -> None:
            total = k.read(result, op.dtype, at := k.linear(column, (row, columns)), lanes)
            for leaf in leaves:
                x = k.read(k.pointer(op.values), op.dtype, k.linear(column, (leaf, columns)), lanes)
                total = combine(k, op.combiner.data, op.dtype, total, x)
            k.write(result, op.dtype, at, total)

        k.loop(0, columns // _LANES, lambda n: strip(k.linear(0, (n, _LANES)), _LANES))
        if rest := columns % _LANES:
            strip(columns - rest, rest)

    def block(number: Index) -> None:
        start = index(k.linear(0, (number, _ROWS)))
        end = k.intrinsic("smin", k.add(start, _ROWS), rows)
        neutral = constant(_NEUTRAL[op.combiner.data], in_register(op.dtype))
        k.loop(
            k.mul(start, columns),
            k.mul(end, columns),
            lambda n: k.write(result, op.dtype, n, neutral),
        )

        def group(first: Index, count: int) -> None:
            k.loop(start, end, lambda row: add_trees(row, first, count))

        k.loop(0, trees // _TREES, lambda n: group(k.linear(0, (n, _TREES)), _TREES))
        if rest := trees % _TREES:
            group(trees - rest, rest)

    k.each_item(-(-rows // _ROWS), block)
