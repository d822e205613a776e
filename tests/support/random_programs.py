"""Seeded programs in index notation, with vectors, matrices and states that read each other."""

import random

import numpy as np

import descant
import descant.dsl as pm


def random_stateful_program(seed):
    rng = random.Random(seed)
    m, n = rng.randint(1, 9), rng.randint(2, 11)
    with pm.Node(name="g") as graph:
        i, j = pm.index(0, m - 1), pm.index(0, n - 1)
        x, z, y = pm.input("x", shape=m), pm.input("z", shape=(n, m)), pm.input("y")
        w, v = pm.state("w", shape=(m, n)), pm.state("v", shape=n)

        def matrix(depth):
            if not depth:
                return rng.choice([lambda: w[i, j], lambda: z[j, i], lambda: x[i] * v[j]])()
            a, b = matrix(depth - 1), matrix(rng.randrange(depth))
            return rng.choice(
                [
                    lambda: a + b,
                    lambda: a - 0.3 * b * y,
                    lambda: a * b,
                    lambda: pm.where(a > b, a, b - 0.5),
                    lambda: pm.tanh(a) + x[m - 1 - i],
                    lambda: pm.abs(a) - pm.sum([i], b),
                    lambda: a * pm.max([j], b),
                    lambda: pm.clip(0, 1, a + v[j]),
                ]
            )()

        rows, step, columns = (matrix(rng.randint(1, 2)) for _ in range(3))
        pm.output("out", shape=m)[i] = rng.choice([pm.sum, pm.min])([j], rows + z[j, i]) + y * x[i]
        new_w, new_v = w[i, j] - 0.01 * step, 0.9 * v[j] + 0.01 * pm.sum([i], columns)
        w[i, j], v[j] = new_w, new_v
    return descant.load(graph)


def samples_for(model, seed, count=5):
    rng = np.random.default_rng(seed)
    return {
        port.name: rng.uniform(-1, 1, (count,) * (port.role == "input") + port.shape)
        for port in model.inputs
    }
