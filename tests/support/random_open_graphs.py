"""Seeded random ONNX graphs with open sizes, branches, loops and sizes that come from data.

Every value is of shape [any, any, 4]. A step whose name starts with `keep` keeps the shape.
"""

import random

import numpy as np
from support.oracles import parse_onnx


class RandomOpenGraph:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.lines, self.count, self.depth = [], 0, 0
        last = self.steps("x", ("keep", "resize"), self.random.randint(2, 5))
        self.text = (
            f"(float[n, m, 4] x) => (float[?, ?, 4] y) {{\n{self.body()}\ny = Identity({last}) }}"
        )
        self.model = parse_onnx(self.text)

    def inputs(self, n, m):
        return {"x": self.numbers.standard_normal((n, m, 4)).astype(np.float32)}

    def steps(self, x, kinds, count):
        steps = [getattr(self, name) for name in dir(self) if name.startswith(kinds)]
        for _ in range(count):
            x = self.random.choice(steps)(x)
        return x

    def body(self):
        return "\n".join(self.lines)

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def node(self, operator, *operands, more=""):
        self.lines.append(f"{(name := self.name())}{more} = {operator}({', '.join(operands)})")
        return name

    def constant(self, kind, values):
        numbers = ", ".join(map(str, np.ravel(values)))
        shape = [*np.shape(values)] or ""
        return self.node(f"Constant<value = {kind}{shape} {{{numbers}}}>")

    def ints(self, *numbers):
        return self.constant("int64", numbers)

    def weight(self, *shape):
        return self.constant("float", self.numbers.normal(0, 0.5, shape).round(3))

    def size(self, x, axis):
        return self.node("Gather", self.node("Shape", x), self.constant("int64", axis))

    def axis(self):
        return self.random.randint(0, 1)

    def subgraph(self, inputs, types, build):
        """`build` returns the names of the outputs."""
        outer, self.lines, self.depth = self.lines, [], self.depth + 1
        results = [self.node("Identity", each) for each in build()]
        outputs = ", ".join(f"{type} {name}" for type, name in zip(types, results, strict=True))
        text = f"{self.name()} ({inputs}) => ({outputs}) {{\n{self.body()}\n}}"
        self.lines, self.depth = outer, self.depth - 1
        return text

    def inner(self, x):
        kinds = "keep" if self.depth < 2 else "keep_plain"
        return self.node("Tanh", self.steps(x, kinds, self.random.randint(1, 2)))

    def keep_plain_function(self, x):
        return self.node(self.random.choice(["Relu", "Tanh", "Sigmoid", "Neg"]), x)

    def keep_plain_layer(self, x):
        return self.node("Add", self.node("MatMul", x, self.weight(4, 4)), self.weight(4))

    def keep_plain_softmax(self, x):
        return self.node(f"Softmax<axis = {self.random.randint(0, 2)}>", x)

    def keep_plain_centre(self, x):
        return self.node("Sub", x, self.node("ReduceSum", x, self.ints(self.axis())))

    def keep_plain_running_sum(self, x):
        return self.node("CumSum", x, self.constant("int64", self.axis()))

    def keep_plain_positions(self, x):
        zero, one = (self.constant("int64", n) for n in (0, 1))
        places = self.node("Cast<to = 1>", self.node("Range", zero, self.size(x, 1), one))
        return self.node("Add", x, self.node("Unsqueeze", places, self.ints(1)))

    def keep_plain_attention(self, x):
        scores = self.node("MatMul", x, self.node("Transpose<perm = [0, 2, 1]>", x))
        return self.node("MatMul", self.node("Tanh", scores), x)

    def keep_plain_reverse(self, x):
        return self.node("Slice", x, *map(self.ints, (-1, -(2**63), self.axis(), -1)))

    def keep_branch(self, x):
        if self.random.random() < 0.5:
            total = self.node("ReduceSum<keepdims = 0>", x)
            condition = self.node("Greater", total, self.constant("float", 0.37))
        else:
            condition = self.node("Greater", self.size(x, self.axis()), self.constant("int64", 2))
        then, otherwise = (
            self.subgraph("", ["float[?, ?, 4]"], lambda: [self.inner(x)]) for _ in range(2)
        )
        return self.node(f"If<then_branch = {then}, else_branch = {otherwise}>", condition)

    def keep_loop(self, x):
        turn, going, state = (self.name() for _ in range(3))
        limit = self.random.choice([None, 0, 1, 3])
        count = self.size(x, self.axis()) if limit is None else self.constant("int64", limit)

        def build():
            made = self.node("Add", self.inner(state), x)
            if self.random.random() < 0.5:
                return going, made
            total = self.node("ReduceSum<keepdims = 0>", made)
            return self.node("Less", total, self.constant("float", 1.37)), made

        inputs = f"int64 {turn}, bool {going}, float[?, ?, 4] {state}"
        body = self.subgraph(inputs, ["bool", "float[?, ?, 4]"], build)
        return self.node(f"Loop<body = {body}>", count, self.constant("bool", 1), x)

    def keep_scan(self, x):
        state, row = self.name(), self.name()

        def build():
            mixed = self.node("Add", self.node("MatMul", state, self.weight(4, 4)), row)
            return [self.node("Tanh", mixed)] * 2

        body = self.subgraph(f"float[?, 4] {state}, float[?, 4] {row}", ["float[?, 4]"] * 2, build)
        first, rows = self.node("ReduceSum<keepdims = 0>", x, self.ints(0)), self.name()
        options = f"num_scan_inputs = 1, scan_input_directions = [{self.axis()}]"
        self.node(f"Scan<body = {body}, {options}>", first, x, more=f", {rows}")
        return rows

    def resize_swap(self, x):
        return self.node("Transpose<perm = [1, 0, 2]>", x)

    def resize_join(self, x):
        return self.node(f"Concat<axis = {self.axis()}>", x, self.keep_plain_function(x))

    def resize_slice(self, x):
        start, end, step = self.random.choice([(1, 2**62, 1), (0, -1, 1), (0, 2, 1), (-3, 99, 2)])
        return self.node("Slice", x, *map(self.ints, (start, end, self.axis(), step)))

    def resize_pad(self, x):
        return self.node("Pad", x, self.ints(*self.numbers.integers(0, 3, 2), 0, 1, 0, 0))

    def resize_merge(self, x):
        count = self.node("Mul", self.size(x, 0), self.size(x, 1))
        first = self.node("Unsqueeze", count, self.ints(0))
        shape = self.node("Concat<axis = 0>", first, self.ints(1, 4))
        return self.node("Reshape<allowzero = 1>", x, shape)

    def resize_convolve(self, x):
        padded = self.node("Pad", x, self.ints(0, 1, 0, 0, 2, 0))
        lines = self.node("Transpose<perm = [0, 2, 1]>", padded)
        made = self.node(f"Conv<strides = [{self.axis() + 1}]>", lines, self.weight(4, 4, 3))
        return self.node("Transpose<perm = [0, 2, 1]>", made)

    def resize_filter(self, x):
        axis = self.axis()
        totals = self.node("ReduceSum<keepdims = 0>", x, self.ints(1 - axis, 2))
        is_kept = self.node("Greater", totals, self.constant("float", 0.37))
        if self.random.random() < 0.5:
            return self.node(f"Compress<axis = {axis}>", x, is_kept)
        places = self.node("Squeeze", self.node("NonZero", is_kept), self.ints(0))
        return self.node(f"Gather<axis = {axis}>", x, places)
