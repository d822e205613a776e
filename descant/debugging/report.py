"""What the debugger found: as text, as JSON, and as files that show the fault again."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from descant.api.fingerprints import fingerprint_of
from descant.api.model import Inputs, Model
from descant.api.saving import save
from descant.debugging.comparators import Finding, Kind
from descant.debugging.comparing import Difference
from descant.debugging.layers import Layers
from descant.debugging.pass_blame import FaultyPass
from descant.debugging.precision import Loss
from descant.support.files import PathLike, writing
from descant.support.folders import writing_folder
from descant.support.tables import tabulate
from descant.support.tensor_files import write_tensors

VERSION = 2
_MOST_SHOWN = 15
_MOST_IR_LINES = 30
VERDICTS = {
    "layer": "wrong by itself",
    "fused": "wrong only when fused",
    "drift": "drift; no one layer is wrong",
    "inherited": "wrong from its inputs",
}


@dataclass(frozen=True)
class Culprit:
    name: str
    op: str
    kind: Kind
    layers: tuple[str, ...]
    """The layers needed to fail. A fused group is named after its first, drift after its last."""
    difference: Difference
    finding: Finding = field(repr=False)
    source: Layers = field(repr=False)

    @staticmethod
    def of(finding: Finding, source: Layers) -> "Culprit":
        layers, failure = finding.layers, finding.trial.failure
        assert failure is not None
        named = layers[0 if finding.kind == "fused" else -1] if layers else None
        names, original = [x.name for x in layers], finding.trial.model.original
        if original is not None and finding.kind == "layer":
            names = [x.name or x.output[0] for x in original.model.nodes if x.op_type != "Constant"]
        name, op = (named.name, named.operator) if named else (failure.result, "")
        return Culprit(name, op, finding.kind, tuple(names), failure, finding, source)

    def dump(self, folder: Path) -> None:
        trial = self.finding.trial
        proto = self.source.as_onnx(trial.layers, trial.results) if trial.layers else None
        known = {name: np.asarray(x) for name, x in trial.inputs.items()}
        if proto is not None and {each.name for each in proto.graph.input} == known.keys():
            with writing(folder / "model.onnx") as stream:
                stream.write(proto.SerializeToString())
        else:
            save(trial.model.specialize(known), folder / "model.mlir")
        for name, arrays in (
            ("inputs", known),
            ("expected", trial.expected),
            ("actual", trial.actual),
        ):
            write_tensors(folder / f"{name}.npz", arrays)


def _plain(value: Any) -> Any:
    """JSON has no number for NaN or an infinity."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass
class Report:
    backend: str
    reference: str
    comparator: str
    compilations: int = 0
    """How many times the back end under test compiled something."""
    outputs: list[Difference] = field(default_factory=list[Difference])
    culprits: list[Culprit] = field(default_factory=list[Culprit])
    is_complete: bool = True
    first_not_finite: dict[str, str] | None = None
    faulty_pass: FaultyPass | None = None
    ranking: list[Loss] | None = None
    kept: Sequence[str] | None = None
    model: Model | None = None
    """In the lower precision, but for the layers that are `kept`."""
    subject: tuple[Model, Inputs] | None = field(default=None, repr=False)
    """The model that was debugged, and the inputs that it was specialised for."""

    @property
    def passed(self) -> bool:
        return not self.culprits and not any(each.failing for each in self.outputs)

    def as_json(self) -> dict[str, Any]:
        blamed = self.faulty_pass
        return _plain(
            {
                "version": VERSION,
                "fingerprint": self.subject and fingerprint_of(*self.subject).as_json(),
                "passed": self.passed,
                "backend": self.backend,
                "reference": self.reference,
                "comparator": self.comparator,
                "compilations": self.compilations,
                "complete": self.is_complete,
                "culprits": [
                    {
                        "name": x.name,
                        "op": x.op,
                        "kind": x.kind,
                        "layers": x.layers,
                        **asdict(x.difference),
                    }
                    for x in self.culprits
                ],
                "outputs": [*map(asdict, self.outputs)],
                "first_not_finite": self.first_not_finite,
                "pass": blamed
                and {
                    "name": blamed.name,
                    "position": blamed.position,
                    "before": str(blamed.before),
                    "after": str(blamed.after),
                    **asdict(blamed.difference),
                },
                "ranking": self.ranking and [*map(asdict, self.ranking)],
                "kept": self.kept,
            }
        )

    def save(self, path: PathLike) -> None:
        with writing(path) as stream:
            stream.write(json.dumps(self.as_json(), indent=1).encode() + b"\n")

    def dump(self, folder: PathLike) -> list[Path]:
        """A folder for each culprit, and one for the faulty pass."""
        made: list[Path] = []
        for number, culprit in enumerate((x for x in self.culprits if x.kind != "inherited"), 1):
            made.append(
                Path(folder)
                / f"{number}-{re.sub(r'[^A-Za-z0-9]+', '_', culprit.name)[-60:].strip('_')}"
            )
            with writing_folder(made[-1]) as draft:
                culprit.dump(draft)
        if self.faulty_pass is not None:
            made.append(Path(folder) / "pass")
            with writing_folder(made[-1]) as draft:
                save(self.faulty_pass.before, draft / "before.mlir")
                save(self.faulty_pass.after, draft / "after.mlir")
        return made

    def __str__(self) -> str:
        worst: dict[str, Difference] = {}
        for each in sorted(
            self.outputs, key=lambda x: (x.failing, x.max_absolute.error if x.max_absolute else 0)
        ):
            worst[each.result] = each
        parts = [
            tabulate(
                ["output", "input", "difference"],
                [(name, x.input, x) for name, x in worst.items()][-_MOST_SHOWN:],
            )
        ]
        if self.culprits:
            rows = [
                (
                    x.name
                    if len(x.layers) < 2
                    else f"{x.layers[0]} to {x.layers[-1]} ({len(x.layers)})",
                    x.op,
                    VERDICTS[x.kind],
                    x.difference.input,
                    x.difference,
                )
                for x in self.culprits[:_MOST_SHOWN]
            ]
            more = len(self.culprits) > _MOST_SHOWN or not self.is_complete
            parts.append(
                tabulate(["culprit", "op", "verdict", "input", "difference"], rows) + "\n..." * more
            )
        if traceback := next(filter(None, (x.finding.trial.traceback for x in self.culprits)), ""):
            parts.append(traceback.rstrip())
        if first := self.first_not_finite:
            parts.append(
                "The first to make a NaN or an infinity is {name!r} ({op}), on {side}.".format(
                    **first
                )
            )
        if (blamed := self.faulty_pass) is not None:
            parts.append(
                f"The first pass to change the result is {blamed.name}{blamed.place}: "
                f"{blamed.difference}"
            )
            for when, lines in (
                ("Before", str(blamed.before).splitlines()),
                ("After", str(blamed.after).splitlines()),
            ):
                parts.append(
                    "\n".join(
                        [
                            f"{when}:",
                            *lines[:_MOST_IR_LINES],
                            *["..."] * (len(lines) > _MOST_IR_LINES),
                        ]
                    )
                )
        if self.ranking:
            rows = [
                (x.name, x.op, f"{x.error:.3g}", f"{x.own_error:.3g}")
                for x in self.ranking[:_MOST_SHOWN]
            ]
            parts.append(
                tabulate(["layer", "op", "error at the outputs", "in its own results"], rows)
            )
        if self.kept is not None:
            parts.append(f"Left in float: {', '.join(self.kept) or 'nothing'}.")
        verdict = "agrees with" if self.passed else "DIFFERS from"
        return "\n\n".join(
            [
                *parts,
                f"{self.backend} {verdict} {self.reference}; compilations: {self.compilations:,}",
            ]
        )
