import io
import itertools
import pickle

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ParseError

import descant
from descant.dialects.graph import ConstantOp, Graph
from descant.ir.parser import InvalidText, new_parser
from descant.ir.text import Style, stream_ir
from descant.ir.types import DTYPES
from descant.ir.verification import OpError

T = "tensor<3xf32>"


def parse(text):
    context = Context()
    for name, factory in get_all_dialects().items():
        context.register_dialect(name, factory)
    context.load_dialect(Graph)
    parser = new_parser(context, text, "t.mlir")
    parser.verify(module := parser.parse_module())
    return module


def function(*lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f"func.func @main(%x: {T}) -> {T} {{\n{body}  func.return %x : {T}\n}}\n"


def neg(result, operand):
    return f"%{result} = graph.neg %{operand} : ({T}) -> {T}"


def effect(result, operand):
    return f'%{result} = "test.op"(%{operand}) : ({T}) -> {T}'


def call(result, operand, callee):
    return f"%{result} = func.call @{callee}(%{operand}) : ({T}) -> {T}"


def order(text):
    return "".join(op.results[0].name_hint for op in parse(text).walk() if op.results)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function(neg("a", "x"), f"%b = graph.gt %x, %x : ({T}, {T}) -> {T}"), "3, column 8: %b"),
        (function().replace(f"return %x : {T}", "return"), "2, column 3: .*output"),
        (function(neg("a", "x"), neg("b", "c"), neg("c", "b")), "3, column 8: %b .* cycle"),
        (f"func.func @main(%x: {T}) {{\n{neg('a', 'x')}\n}}", "2, column 6: .*terminator"),
        ("\n builtin.module attributes {descant.version = 99} {}", "2, column 2: .*upgrade"),
    ],
)
def test_load_gives_the_line_and_column(text, message, tmp_path):
    (tmp_path / "m.mlir").write_text(text)
    with pytest.raises(descant.DescantError, match=rf"m\.mlir: line {message}"):
        descant.load(tmp_path / "m.mlir")


def test_an_error_goes_to_another_process_without_its_op():
    error = pickle.loads(pickle.dumps(OpError.at(parse(function()), "why")))
    assert (type(error), str(error)) == (descant.DescantError, "why")


def test_pure_ops_come_in_any_order():
    for lines in itertools.permutations([neg("a", "x"), neg("b", "a"), neg("c", "b")]):
        assert order(function(*lines)) == "abc"


@pytest.mark.parametrize(
    "lines",
    [
        [effect("b", "a"), neg("a", "x")],
        [neg("b", "a"), effect("a", "x")],
        [call("b", "a", "outside"), neg("a", "x")],
        [call("b", "a", "noisy"), neg("a", "x")],
        [f'"test.op"() ({{ "test.termop"(%a) : ({T}) -> () }}) : () -> ()', neg("a", "x")],
    ],
)
def test_an_op_with_effects_is_not_reordered(lines):
    noisy = function(effect("e", "x")).replace("main", "noisy")
    with pytest.raises(InvalidText, match=r"uses %a .* before that is defined") as caught:
        parse(function(*lines) + noisy + f"func.func private @outside({T}) -> {T}")
    assert caught.value.span.get_location().line == 2


def test_effects_keep_their_order_while_pure_ops_move():
    lines = neg("b", "a"), effect("e", "b"), effect("f", "x"), neg("a", "x")
    assert order(function(*lines)) == "abef"


def test_a_call_of_a_pure_function_is_pure():
    callee = function().replace("main", "part")
    assert order(function(call("b", "a", "part"), neg("a", "x")) + callee) == "ab"


def test_a_value_of_a_later_region_is_out_of_reach():
    inner = f'"test.op"() ({{ {neg("a", "x")}\n "test.termop"() : () -> () }}) : () -> ()'
    with pytest.raises(InvalidText, match=r"uses %a .* before that is made"):
        parse(function(neg("b", "a"), inner))


def test_blocks_come_in_any_order():
    lines = "cf.br ^first", "^second:", effect("b", "a"), "cf.br ^end", "^first:"
    assert order(function(*lines, effect("a", "x"), "cf.br ^second", "^end:")) == "ba"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function(neg("a", "x") + " loc(#loc1)"), "#loc1 is never defined"),
        (function(neg("a", "x") + " loc(#loc1)") + "#loc1 = 3", "#loc1 is not a location"),
        (function(neg("a", "x") + " loc(#a)") + "#a = loc(#a)", "undefined symbol alias"),
        ('"test.op"() {at = loc(#a)} : () -> ()\n#a = loc("f":1:1)', "undefined symbol alias"),
    ],
)
def test_a_bad_location_alias_is_refused(text, message):
    with pytest.raises(ParseError, match=message):
        parse(text)


def streamed(*constants):
    stream = io.BytesIO()
    stream_ir(ModuleOp(constants), stream, Style(), [])
    return stream.getvalue().decode()


@pytest.mark.parametrize("name", DTYPES)
def test_resources_round_trip_bit_for_bit(name):
    dtype = DTYPES[name]
    bits = np.random.default_rng(0).integers(
        0, 2 if dtype.kind == "b" else 256, 90 * dtype.itemsize
    )
    array = bits.astype(np.uint8).view(dtype).reshape(9, 10).T
    (parsed,) = parse(streamed(ConstantOp(array))).ops
    assert (parsed.value.array.dtype, parsed.value.array.shape) == (dtype, (10, 9))
    assert parsed.value.array.tobytes() == array.tobytes()


def test_a_shared_array_is_written_once_and_stays_shared():
    first = ConstantOp(np.arange(100.0))
    text = streamed(first, ConstantOp(first.value), ConstantOp(-np.arange(100.0)))
    one, same, other = (op.value for op in parse(text).ops)
    assert text.count('"0x') == 2
    assert one == same != other


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: text.index("{-#")], "is the text cut short"),
        (lambda text: text[:-100], "closing string"),
        (lambda text: text.replace("100x", "101x"), "has 100 bytes, but .* has 101"),
        (lambda text: text.replace("0A0B", "0AxB"), "not in hexadecimal"),
        (lambda text: text.replace('"0x', '"'), "starts with 0x"),
        (lambda text: text + text[text.index("{-#") :], "defined twice"),
        (lambda text: text.replace("dialect_res", "external_res"), "not supported"),
    ],
)
def test_a_damaged_trailer_is_refused(damage, message):
    with pytest.raises(ParseError, match=message):
        parse(damage(streamed(ConstantOp(np.arange(100, dtype=np.uint8)))))
