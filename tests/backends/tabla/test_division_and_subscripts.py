"""What TABLA lacks and gets from comparisons: shifts, division, and subscripts from data."""

import numpy as np
import pytest
from xdsl.ir.affine import AffineExpr

import descant
from descant.backends.tabla.driver import lower_to_table
from descant.builder import Graph
from descant.dialects import dataflow, graph
from descant.dialects.tabla.alu import set_alu
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.signature import main_function
from descant.ir.subscripts import Read, indices
from descant.ir.tensor import build, constant

OPS = {"shl": graph.ShlOp, "shr": graph.ShrOp, "div": graph.DivOp}
OPS |= {"mod": graph.ModOp, "rem": graph.RemOp, "min": graph.MinOp, "max": graph.MaxOp}


def model_of(compute, **arrays):
    built = Graph()
    built.output("y", compute(*(built.input(n, x.shape, x.dtype) for n, x in arrays.items())))
    return built.build()


def chain(*steps):
    def compute(x):
        for function, number in steps:
            x = x.apply(OPS[function], x.like(number))
        return x

    return compute


def check(compute, optimize=0, **arrays):
    """Against the interpreter. Returns the table, and the value of each of its nodes."""
    model = model_of(compute, **arrays)
    table = lower_to_table(model.module, optimize=optimize)
    values = table.evaluate([*arrays.values()])
    (expected,) = descant.compile(model, "interpreter")(arrays).values()
    np.testing.assert_array_equal(values[table.result_ids[0]], expected.ravel())
    return table, values


def check_on_machine(steps, x):
    """Besides: no node leaves the type, and each product's left operand is a word."""
    table, values = check(chain(*steps), x=x)
    for segment in table.segments:
        if segment.opcode in (Opcode.ADD, Opcode.SUB, Opcode.MUL):
            lhs, rhs = values[table.parents[:, segment.ids]].astype(object)
            assert segment.opcode is not Opcode.MUL or abs(lhs).max() < 2**15
            if steps[0][0] != "shl" and steps[0] != ("div", -1):
                assert (segment.opcode.compute(lhs, rhs) == values[segment.ids]).all(), steps
    assert "/" not in table.operator_counts()
    return sum(table.operator_counts().values()) // len(x), table.depth()


def samples(rng, divisor, dtype=np.int32):
    """Of every magnitude, at the type's ends, and on both sides of multiples of the divisor."""
    info = np.iinfo(dtype)
    drawn = (rng.integers(info.min, info.max, 60) >> rng.integers(0, info.bits, 60)).tolist()
    centres = [x // divisor * divisor for x in (*drawn, info.min + abs(divisor), info.max, 0)]
    near = [x + step for x in (*centres, info.min, info.max) for step in (-1, 0, 1)]
    return np.array([x for x in drawn + near if info.min <= x <= info.max], dtype)


@pytest.mark.parametrize("function", ["shl", "shr"])
@pytest.mark.parametrize("count", [0, 1, 7, 15, 30, 31, 32, -1])
def test_shifts(function, count):
    check_on_machine([(function, count)], samples(np.random.default_rng(0), 1 << count % 32))


@pytest.mark.parametrize("function", ["div", "mod", "rem"])
@pytest.mark.parametrize(
    "divisor", [1, -1, 3, -7, 4096, 100_003, 2**29 + 1, 2**30 - 1, 2**30 + 1, 2**31 - 1, -(2**31)]
)
def test_division(function, divisor):
    check_on_machine([(function, divisor)], samples(np.random.default_rng(1), divisor))


@pytest.mark.parametrize("step", [("shr", 40), ("shl", 50), ("div", -(10**12)), ("mod", 2**62 + 1)])
def test_64_bits(step):
    check_on_machine([step], samples(np.random.default_rng(2), step[1], np.int64))


@pytest.mark.parametrize("seed", range(40))
def test_any_saturation_and_any_proved_range(seed):
    rng = np.random.default_rng(seed)
    low, high = sorted((rng.integers(-(2**31), 2**31, 2) >> rng.integers(0, 31, 2)).tolist())
    clip, count = [("max", low), ("min", high)], int(rng.integers(32))
    check_on_machine([("shr", count), *clip], samples(rng, 1 << count))
    divisor = int(rng.integers(1, 2**31) >> rng.integers(28)) + 1
    check_on_machine([*clip, (rng.choice(["div", "mod", "rem"]), divisor)], samples(rng, divisor))


@pytest.mark.parametrize(
    ("low", "high", "nodes", "depth"), [(-(2**15), 2**15 - 1, 69, 40), (0, 255, 32, 19)]
)
def test_a_saturated_shift_pays_only_for_the_bits_that_it_keeps(low, high, nodes, depth):
    x = samples(np.random.default_rng(3), 256)
    assert check_on_machine([("shr", 8), ("max", low), ("min", high)], x) == (nodes, depth)


@pytest.mark.parametrize("divisor", [1, 3, 256, 100_003])
def test_floats_are_divided_exactly_even_beside_a_multiple(divisor):
    whole = samples(np.random.default_rng(4), divisor).astype(float)[:120]
    whole = np.append(whole[(abs(whole) < 2**31 - 1) & (whole != 0)], [1e-20, -1e-20])
    x = np.concatenate([whole, np.nextafter(whole, np.inf), np.nextafter(whole, -np.inf)])
    with pytest.warns(descant.DescantWarning, match="within TABLA's 32 bits"):
        check(lambda x: (x / divisor).apply(graph.FloorOp), x=x)
    check(chain(("mod", divisor)), x=x)
    check(chain(("max", 0), ("min", 1e6), ("mod", divisor)), x=x)


def test_code_for_the_machine_narrows_integers_for_nothing():
    model = model_of(lambda x: x.cast(np.int32) + 1, x=np.zeros(2, np.int64))
    with pytest.raises(descant.DescantError, match="cannot round int64 to int32"):
        lower_to_table(model.module)
    set_alu(main_function(model.module), "stock")
    assert lower_to_table(model.module).operator_counts() == {"+": 2}


@pytest.mark.parametrize("optimize", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int8, bool])
def test_gather_and_scatter(dtype, optimize):
    rng = np.random.default_rng(5)
    x, new = (rng.integers(-2, 3, shape).astype(dtype) for shape in [(4, 3), (2, 3, 3)])
    k = np.array([[2, -1, 0], [2, 3, -2]], np.int32)
    check(lambda x, k: x.gather(k), optimize, x=x, k=k)
    for combiner in [None, "sum"] if dtype in (np.float32, np.int32) else [None]:
        check(lambda x, k, new, c=combiner: x.scatter(k, new, c), optimize, x=x, k=k, new=new)
        fixed = lambda x, new, c=combiner: x.scatter(constant(x.builder, k, np.int32), new, c)  # noqa: E731
        check(fixed, optimize, x=x, new=new)


@pytest.mark.parametrize("seed", range(40))
def test_random_subscripts(seed):
    rng = np.random.default_rng(seed)
    i, j = indices(2)

    def compute(t, k, v):
        def subscript():
            data = Read(k.value, (rng.choice([i, j, AffineExpr.constant(1)]),))
            choices = [i, j, -j + 2, AffineExpr.constant(2), data, data, Read(k.value, (data,))]
            return choices[rng.integers(len(choices))]

        place, source = (Read(each.value, (subscript(), subscript())) for each in (t, v))
        combiner = [None, "sum"][seed % 2]
        return build(t.builder, dataflow.WriteOp((2, 3), place, source, combiner))

    t, v = rng.integers(-99, 99, (2, 3, 3)).astype(np.int32)
    check(compute, seed // 2 % 2, t=t, k=rng.integers(0, 3, 3), v=v)


def test_a_subscript_out_of_range_reads_zero_and_writes_nothing():
    x, k = np.float32([1, 2, 3]), np.array([3, -4, 1])
    for compute, expected in [
        (lambda x, k: x.gather(k), [0, 0, 2]),
        (lambda x, k: x.scatter(k, x + 4, None), [1, 7, 3]),
    ]:
        found = descant.compile(model_of(compute, x=x, k=k), "tabla")({"x": x, "k": k})
        assert found["y"].tolist() == expected
