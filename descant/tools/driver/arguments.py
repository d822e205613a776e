"""The flags of `descant-opt`. They have xDSL's names, and answer to `mlir-opt`'s too."""

from argparse import ArgumentParser
from collections.abc import Iterable
from importlib.metadata import version

from descant.tools.plugins import LOAD_HELP

_SWITCHES = {
    "input": {
        "--split-input-file -split-input-file": "Treat the parts between `// -----` as files",
        "--allow-unregistered-dialect -allow-unregistered-dialect": (
            "Accept unknown ops in the generic syntax"
        ),
        "--no-implicit-module": "Refuse input that is not one builtin.module",
        "--disable-verify": "Verify neither the input nor what the passes make",
    },
    "output": {
        "--print-op-generic --mlir-print-op-generic": "Print every op in the generic syntax",
        "--print-no-properties": "In the generic syntax, print properties as attributes",
        "--print-debuginfo --mlir-print-debuginfo": "Print locations",
        "--elide-weights": "Leave large arrays out of standard output, as on a terminal",
        "--syntax-highlight": "Colour standard output for reading; implies --elide-weights",
    },
    "watching the passes": {
        "--print-ir-after-all --mlir-print-ir-after-all": (
            "Print the IR after each pass, on standard error"
        ),
        "--pass-statistics --mlir-pass-statistics": (
            "Print each pass's time, and its ops before and after, on standard error"
        ),
        "--print-between-passes": "Print the IR after each pass but the last, on standard output",
        "--time-passes": "Print each pass's time, on standard output",
    },
    "testing": {
        "--verify-diagnostics -verify-diagnostics": (
            "Check errors and warnings against the input's `// expected-error {{...}}` comments. "
            "If it has none, print errors other than syntax errors, and exit with status 0"
        ),
        "--parsing-diagnostics": "Print syntax errors, and exit with status 0",
    },
}


def add_arguments(parser: ArgumentParser, passes: Iterable[str], targets: Iterable[str]) -> None:
    parser.usage = "%(prog)s [FILE] [-p PASSES] [-t TARGET] [-o OUT] [options]"
    parser.epilog = "Example: descant-opt model.onnx -p convert-graph-to-dataflow,cse"
    add = parser.add_argument
    add("input_file", nargs="?", metavar="FILE", help="A model; by default, IR on standard input")
    add(
        "-p",
        "--passes",
        default="",
        help=f"Passes, with commas between: {', '.join(passes)}, or any of xDSL's, such as "
        "canonicalize, cse and dce",
    )
    add("-t", "--target", default="mlir", help=f"What to write: {', '.join(targets)}")
    add("-o", "--output-file", metavar="OUT", help="Write a file, of the kind that its suffix says")
    add(
        "--load",
        action="append",
        default=[],
        metavar="FILE.py",
        help=LOAD_HELP,
    )
    both = f"descant-opt {version('descant')}, on xDSL {version('xdsl')}"
    add("-v", "--version", action="version", version=both)
    groups = {title: parser.add_argument_group(title) for title in _SWITCHES}
    groups["input"].add_argument(
        "-f",
        "--frontend",
        metavar="mlir",
        help="Read FILE as IR, whatever its suffix; with linalg, import upstream MLIR",
    )
    for name, example, what in (
        ("shape", "8x784", "The shape of an ONNX input whose sizes are symbolic"),
        ("size", "784", "The value of a parameter of a .py or .srdfg program"),
    ):
        groups["input"].add_argument(
            f"--{name}", action="append", default=[], metavar=f"NAME={example}", help=what
        )
    for title, switches in _SWITCHES.items():
        for names, what in switches.items():
            groups[title].add_argument(*names.split(), action="store_true", help=what)
