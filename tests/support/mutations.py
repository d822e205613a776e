"""Small random damage to a file's bytes, to its words, or to the values of its JSON."""

import json
import re
from random import Random

from descant.frontends.dsl.srdfg_schema import Kind, NodeMessage

_WORDS = ["0", "1", "-1", "7", "1.5", "1e999", "9" * 12, "9" * 30, '""', "[", "]", "<", ">", "?"]
_VALUES = [None, True, -1, 0, 1, 2, 7, 1.5, 2**31, 2**63, 1e300, "", "x", [], [[]], [0], [9], {}]


def mutate_bytes(data, random):
    at, data = random.randrange(len(data)), bytearray(data)
    match random.randrange(6):
        case 0:
            del data[at : at + random.choice([1, 4, len(data)])]
        case 1:
            data[at:at] = random.randbytes(random.choice([1, 4]))
        case 2:
            data[at] = random.choice([0, 1, 127, 128, 255, *data[:20]])
        case _:
            data[at] ^= 1 << random.randrange(8)
    return bytes(data)


def mutate_words(data, random):
    words = re.findall(r"\d+|[A-Za-z_]+|\s+|.", data.decode())
    at = random.choice([place for place, word in enumerate(words) if word.strip()])
    alike = [word for word in words if word.isalpha() == words[at].isalpha()]
    words[at] = random.choice(["", random.choice(_WORDS), random.choice(alike)])
    return "".join(words).encode()


def mutate_json(data, random):
    whole = json.loads(data)
    # Kinds of place are drawn evenly, so that long lists do not crowd out a header.
    kinds = {}

    def gather(holder, kind):
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            inner = (*kind, key if isinstance(key, str) else "")
            kinds.setdefault(inner, []).append((holder, key))
            if isinstance(holder[key], dict | list):
                gather(holder[key], inner)

    gather(whole, ())
    places = random.choice(list(kinds.values()))
    (holder, key), (other, other_key) = random.choice(places), random.choice(places)
    if random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = other[other_key] if random.random() < 0.2 else random.choice(_VALUES)
    return json.dumps(whole).encode()


def shuffled_srdfg(data, seed=0):
    def shuffle(message):
        message.nodes.sort(key=lambda _: random.random())
        for child in message.nodes:
            shuffle(child)

    random = Random(seed)
    shuffle(whole := NodeMessage.FromString(data))
    return whole.SerializeToString()


def mutate_srdfg(data, random):
    """Give one argument of a node, old or new, a value of any kind."""
    whole = NodeMessage.FromString(data)
    node, name = random.choice(whole.nodes), random.choice(whole.nodes).name.encode()
    keys = "writes root_shape default init_value computed stride tabla_dtype has_shape write_count"
    if random.random() < 0.5 or not node.args:
        attribute = node.kwargs.add(key=random.choice(keys.split())).value
    else:
        attribute = random.choice([*node.args, *(entry.value for entry in node.kwargs)])
    attribute.Clear()
    attribute.type = random.choice(list(Kind))
    attribute.i32, attribute.s = random.choice([-1, 0, 3]), name
    attribute.d = random.choice([0.5, 1e300, float("nan")])
    for _ in range(random.randrange(3)):
        attribute.ss.append(name)
        attribute.i32s.append(attribute.i32)
        attribute.mapping.add(key="k").value.i32 = 1
        attribute.dom.domains.add(type=random.choice(list(Kind)), s=name)
    return whole.SerializeToString()
