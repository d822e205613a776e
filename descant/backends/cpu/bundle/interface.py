"""The C interface of a bundle, and the header that declares it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from descant.ir.signature import Port, Signature
from descant.support.arrays import show_shape


class Status(IntEnum):
    OK = 0
    WRONG_PROCESSOR = 1
    WRONG_WEIGHTS = 2
    OUT_OF_MEMORY = 3
    BAD_SIZE = 4
    BAD_VALUE = 5


_HEADER = """\
/* Written by Descant, for the target {target}. Link with -lm -lpthread. */
#ifndef {P}_BUNDLE_H
#define {P}_BUNDLE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* The places of the inputs. The type of their elements is in memory as numpy has it. */
enum {{
{inputs}  {P}_INPUTS
}};

/* The places of the outputs. */
enum {{
{outputs}  {P}_OUTPUTS
}};

/* What the functions return. Unless `message` is null, a failure also sets it to a fixed text. */
enum {{
{statuses}
}};

/* Elements in row-major order. The sizes past a tensor's own rank are ignored. */
typedef struct {{
  const void *data;
  int64_t shape[{rank}];
}} {p}_tensor;

/* The weights, which any number of sessions and threads may share. */
typedef struct {p}_model {p}_model;

/* The memory and helper threads of one call at a time. */
typedef struct {p}_session {p}_session;

/* Checks the processor, and reads and checks the weights. */
int {p}_load(const char *weights, {p}_model **model, const char **message);

/* `threads` counts the caller's own, and is taken to be from 1 to 1024. */
int {p}_start(const {p}_model *model, int threads, {p}_session **session, const char **message);

/* Fills in the outputs. Their data is the session's, or else an input's or the model's, and stays
   valid until the call after next, so that an output can be an input of the next call. */
int {p}_run({p}_session *session, const {p}_tensor *inputs, {p}_tensor *outputs,
    const char **message);

/* Both accept null. Stop all sessions before their model is unloaded. */
void {p}_stop({p}_session *session);
void {p}_unload({p}_model *model);

#ifdef __cplusplus
}}
#endif

#endif
"""


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")


def _in_comment(text: str) -> str:
    """As in a C string, with nothing that could end a comment, start one, or join two lines."""
    plain = r"[ -~](?<![*?\\\"])"
    return "".join(chr(x) if re.match(plain, chr(x)) else f"\\{x:03o}" for x in text.encode())


def _entries(prefix: str, ports: Sequence[Port]) -> str:
    lines, taken = list[str](), set[str]()
    for port in ports:
        name = f"{prefix}_{_identifier(port.name).upper()}"
        while name in taken:
            name += "_"
        taken.add(name)
        notes = [f'"{_in_comment(port.name)}": {port.dtype}', _in_comment(show_shape(port.shape))]
        notes += ["null data stands for its default"] * (port.default is not None)
        notes += [f'the new "{_in_comment(x)}"' for x in [port.updates] if x is not None]
        notes += [f'{n} is "{_in_comment(x)}"' for n, x in enumerate(port.labels or ())]
        lines.append(f"  {name}, /* {', '.join(notes)} */\n")
    return "".join(lines)


@dataclass(frozen=True)
class Interface:
    prefix: str
    """The prefix of every name in C."""
    signature: Signature

    @staticmethod
    def of(path: Path, signature: Signature) -> "Interface":
        name = _identifier(path.stem)
        return Interface(name if name[:1].isalpha() else f"model_{name}".rstrip("_"), signature)

    @property
    def rank(self) -> int:
        ports = (*self.signature.arguments, *self.signature.results)
        return max(1, *(len(port.shape) for port in ports))

    def header(self, target: str) -> str:
        upper = self.prefix.upper()
        return _HEADER.format(
            p=self.prefix,
            P=upper,
            target=target,
            rank=self.rank,
            inputs=_entries(f"{upper}_INPUT", self.signature.arguments),
            outputs=_entries(f"{upper}_OUTPUT", self.signature.results),
            statuses=",\n".join(f"  {upper}_{x.name} = {x.value}" for x in Status),
        )
