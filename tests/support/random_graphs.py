"""Seeded random ONNX graphs over everything that reaches TABLA."""

import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper


@dataclass
class Value:
    name: str
    shape: tuple
    exact: bool = True
    """Holds small integers, so that comparing it does not depend on rounding."""


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.initializers, self.inputs, self.values = [], [], {}, []
        self.leaf(self.shape(), "input")
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(self.random.randint(2, 8)):
            self.values.append(self.random.choice(steps)(self.random.choice(self.values[-3:])))
        chosen = [self.values[-1], *self.random.choices(self.values, k=2)]
        outputs = [self.node("Identity", [value], value.shape) for value in chosen]
        self.model = helper.make_model(
            helper.make_graph(
                self.nodes,
                "random",
                [self.info(name, array.shape) for name, array in self.inputs.items()],
                [self.info(value.name, value.shape) for value in outputs],
                self.initializers,
            ),
            ir_version=10,
            opset_imports=[helper.make_opsetid("", 18)],
        )

    @staticmethod
    def info(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    def shape(self, least=0):
        return tuple(self.random.randint(1, 4) for _ in range(self.random.randint(least, 3)))

    def node(self, operator, operands, shape, exact=True, **attributes):
        name = f"{operator}/{len(self.nodes)}:0"
        self.nodes.append(
            helper.make_node(operator, [value.name for value in operands], [name], **attributes)
        )
        return Value(name, tuple(shape), exact and all(value.exact for value in operands))

    def constant(self, array):
        return self.node("Constant", [], array.shape, value=numpy_helper.from_array(array))

    def ints(self, numbers):
        return self.constant(np.array(numbers, np.int64))

    def leaf(self, shape, kind=None):
        array = self.numbers.integers(-2, 3, shape).astype(np.float32)
        kind = kind or self.random.choice(["input", "weight", "constant"])
        if kind == "constant":
            return self.constant(array)
        value = Value(f"{kind}{len(self.values)}:0", tuple(shape))
        if kind == "input":
            self.inputs[value.name] = array
        else:
            self.initializers.append(numpy_helper.from_array(array, value.name))
        self.values.append(value)
        return value

    def partner(self, x):
        """A value that broadcasts to x."""
        same = [value for value in self.values if value.shape == x.shape]
        if same and self.random.random() < 0.5:
            return self.random.choice(same)
        tail = x.shape[self.random.randint(0, len(x.shape)) :]
        return self.leaf([self.random.choice([size, size, 1]) for size in tail])

    def step_binary(self, x):
        operands = self.random.sample([x, self.partner(x)], 2)
        return self.node(self.random.choice(["Add", "Sub", "Mul", "Max", "Min"]), operands, x.shape)

    def step_unary(self, x):
        operator = self.random.choice(["Relu", "Abs", "Neg", "Sigmoid"])
        return self.node(operator, [x], x.shape, exact=operator != "Sigmoid")

    def step_positive(self, x):
        one = self.constant(np.array(1, np.float32))
        positive = self.node("Add", [self.node("Abs", [x], x.shape), one], x.shape)
        operator = self.random.choice(["Sqrt", "Log", "Div"])
        operands = [self.partner(x), positive] if operator == "Div" else [positive]
        return self.node(operator, operands, x.shape, exact=False)

    def flags(self, x):
        pair = [v if v.exact else self.leaf(x.shape) for v in (x, self.partner(x))]
        comparisons = ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"]
        return self.node(self.random.choice(comparisons), pair, x.shape)

    def step_decide(self, x):
        flags = self.flags(x)
        logic = self.random.choice([None, "Not", "And", "Or", "Xor"])
        if logic:
            flags = self.node(logic, [flags] if logic == "Not" else [flags, self.flags(x)], x.shape)
        if self.random.random() < 0.5:
            return self.node("Cast", [flags], x.shape, to=TensorProto.FLOAT)
        return self.node("Where", [flags, self.partner(x), self.partner(x)], x.shape)

    def step_reduce(self, x):
        if not x.shape:
            return x
        axes = self.random.sample(range(len(x.shape)), self.random.randint(1, len(x.shape)))
        keep = self.random.randint(0, 1)
        shape = [1 if a in axes else s for a, s in enumerate(x.shape) if keep or a not in axes]
        operator = self.random.choice(["ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean"])
        exact = operator != "ReduceMean"
        return self.node(operator, [x, self.ints(axes)], shape, exact, keepdims=keep)

    def step_matmul(self, x):
        if not x.shape:
            return x
        other = self.leaf(self.random.choice([(x.shape[-1],), (x.shape[-1], 3)]))
        return self.node("MatMul", [x, other], x.shape[:-1] + other.shape[1:])

    def step_gemm(self, x):
        x = self.node("Flatten", [x], (1, int(np.prod(x.shape))), axis=0)
        flip_a, flip_b = self.random.randint(0, 1), self.random.randint(0, 1)
        rows, inner = x.shape[::-1] if flip_a else x.shape
        b = self.leaf((2, inner) if flip_b else (inner, 2))
        c = self.leaf(self.random.choice([(), (2,), (rows, 1), (rows, 2)]))
        alpha, beta = self.random.choices([1.0, -2.0, 0.5], k=2)
        options = {"transA": flip_a, "transB": flip_b, "alpha": alpha, "beta": beta}
        return self.node("Gemm", [x, b, c], (rows, 2), **options)

    def step_transpose(self, x):
        perm = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.node("Transpose", [x], [x.shape[a] for a in perm], perm=perm) if perm else x

    def step_reshape(self, x):
        shape = self.random.choice([(*x.shape[::-1], 1)[:3], (int(np.prod(x.shape)),)])
        if np.prod(shape) != np.prod(x.shape):
            return x
        return self.node("Reshape", [x, self.ints([-1, *shape[1:]])], shape)

    def step_expand(self, x):
        shape = [2] * (len(x.shape) < 3) + [3 if size == 1 else size for size in x.shape]
        return self.node("Expand", [x, self.ints(shape)], shape)

    def step_slice(self, x):
        if not x.shape:
            return x
        axis = self.random.randrange(len(x.shape))
        start, step = self.random.randrange(x.shape[axis]), self.random.choice([1, 2, -1, -2])
        end = 1000 if step > 0 else -1000
        shape = list(x.shape)
        shape[axis] = len(range(shape[axis])[start:end:step])
        lists = [self.ints([number]) for number in (start, end, axis, step)]
        return self.node("Slice", [x, *lists], shape)

    def step_concat(self, x):
        if not x.shape:
            return x
        axis = self.random.randrange(len(x.shape))
        other = self.leaf([2 if a == axis else size for a, size in enumerate(x.shape)])
        shape = [2 * size + 2 if a == axis else size for a, size in enumerate(x.shape)]
        return self.node("Concat", [x, other, x], shape, axis=axis)
