"""`descant-opt`: xDSL's driver, with our readers, atomic output and short errors."""

import io
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from importlib.metadata import version
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp
from xdsl.targets import get_all_targets
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline, parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from descant.api.loading import load
from descant.api.model import Model
from descant.api.saving import save
from descant.backends.tabla.driver import TablaJsonTarget
from descant.ir.context import plugin_dialects
from descant.ir.parser import new_parser, refusing_invalid_ir
from descant.ir.text import read_ir_text, write_ir
from descant.ir.verification import verify_module
from descant.passes.registry import PASSES, users_passes
from descant.support.errors import DescantError, blaming
from descant.support.files import as_text, reading_text, writing
from descant.support.user_code import faults_in
from descant.tools.bindings import parse_shapes, parse_sizes
from descant.tools.console import command_line
from descant.tools.plugins import LOAD_HELP, load_plugin_files

_SEPARATOR = "// -----"
_OTHER_MODELS = (".onnx", ".srdfg", ".zip", ".py")
"""IR text must not go under such a name, where it could replace the source."""


class DescantOpt(xDSLOptMain):
    version_format = f"descant-opt {version('descant')}, on xDSL {{xdsl_version}}"

    def __init__(self, arguments: Sequence[str] | None = None):
        try:
            super().__init__("Descant's pass driver. It reads .mlir, .onnx and .json.", arguments)
            if self.args.target == "mlir" and (self.args.output_file or "").lower().endswith(
                ".json"
            ):
                self.args.target = TablaJsonTarget.name
            target = parse_spec(self.args.target)
            is_json = target.name == TablaJsonTarget.name
            self.json = TablaJsonTarget.from_spec(target) if is_json else None
        except (ValueError, ArgSpecParseError) as error:
            raise DescantError(str(error)) from None

    def register_all_arguments(self, arg_parser: ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        arg_parser.epilog = "Example: descant-opt model.onnx -p convert-graph-to-dataflow,cse"
        arg_parser.add_argument(
            "--load",
            action="append",
            default=[],
            metavar="FILE.py",
            help=LOAD_HELP,
        )
        for name, example, what in (
            ("shape", "8x784", "The shape of an ONNX input whose sizes are symbolic"),
            ("size", "784", "The value of a parameter of a .py or .srdfg program"),
        ):
            arg_parser.add_argument(
                f"--{name}", action="append", default=[], metavar=f"NAME={example}", help=what
            )

    def register_all_targets(self) -> None:
        """xDSL's other targets print dialects that no model of ours holds."""
        super().register_all_targets()
        for name in get_all_targets().keys() - {"mlir"}:
            del self.available_targets[name]

    def setup_pipeline(self) -> None:
        load_plugin_files(self.args.load)
        for name, factory in plugin_dialects().items():
            if name not in self.ctx.registered_dialect_names:
                self.ctx.register_dialect(name, factory)
        self.available_passes |= users_passes() | PASSES
        for spec in parse_pipeline(self.args.passes):
            self._check_pass(spec)
        super().setup_pipeline()

    def _check_pass(self, spec: ArgSpec) -> None:
        """xDSL's own errors do not name the pass."""
        if spec.name not in self.available_passes:
            like = get_close_matches(spec.name, self.available_passes, 1, 0.8)
            advice = f"; did you mean {like[0]!r}?" if like else ""
            raise DescantError(f"there is no pass {spec.name!r}{advice}")
        try:
            self.available_passes[spec.name]().from_pass_spec(spec)
        except ValueError as error:
            raise DescantError(f"{spec}: {error}") from None

    def run(self) -> None:
        source: str | None = self.args.input_file if self.args.input_file != "-" else None
        output: str | None = self.args.output_file if self.args.output_file != "-" else None
        with blaming(source):
            chunks = self._chunks(source)
            is_ir_file = output is not None and self.args.target == "mlir"
            if is_ir_file and Path(output or "").suffix.lower() in _OTHER_MODELS:
                if len(chunks) > 1:
                    raise DescantError("several modules can be written only as IR text")
                save(Model(self._transform(*chunks[0]), source), output or "", optimize=0)
                return
            if is_ir_file and len(chunks) == 1 and not self._expects_diagnostics():
                generic, locations = self.args.print_op_generic, self.args.print_debuginfo
                module = self._transform(*chunks[0])
                write_ir(module, output or "", generic=generic, locations=locations)
                return
            with nullcontext(sys.stdout.buffer) if output is None else writing(output) as stream:
                for position, (chunk, offset) in enumerate(chunks):
                    stream.write(f"{_SEPARATOR}\n".encode() if position else b"")
                    self._emit(chunk, offset, stream)
                    stream.flush()

    def _expects_diagnostics(self) -> bool:
        return self.args.verify_diagnostics or self.args.parsing_diagnostics

    def _chunks(self, source: str | None) -> list[tuple[ModuleOp | str, int]]:
        """Each module or its text, with the line at which it starts."""
        if self.args.frontend not in (None, "mlir"):
            raise DescantError("-f takes only mlir; other formats go by their suffix")
        if source is not None and Path(source).suffix.lower() != ".mlir" and not self.args.frontend:
            shapes, sizes = parse_shapes(self.args.shape), parse_sizes(self.args.size)
            return [(load(source, shapes, sizes=sizes).module, 0)]
        if self.args.shape or self.args.size:
            raise DescantError("IR has its shapes already, and takes no --shape or --size")
        with _standard_input() if source is None else reading_text(source) as stream:
            text = read_ir_text(stream)
        chunks: list[tuple[ModuleOp | str, int]] = []
        line = 0
        for part in text.split(_SEPARATOR) if self.args.split_input_file else [text]:
            chunks.append((part, line))
            line += part.count("\n")
        return chunks

    def _transform(self, chunk: ModuleOp | str, offset: int) -> ModuleOp:
        try:
            # Blank lines in front give errors the line numbers of the whole file.
            if isinstance(chunk, str):
                with refusing_invalid_ir():
                    parser = new_parser(self.ctx, "\n" * offset + chunk, self.get_input_name())
                    module = parser.parse_module(not self.args.no_implicit_module)
            else:
                module = chunk
            if not self.args.disable_verify:
                verify_module(module)
            with faults_in(*self.args.load):
                self.apply_passes(module)
        except ParseError as error:
            raise _SyntaxError(str(error).rstrip()) from None
        except DescantError:
            raise
        except DiagnosticException as error:
            raise DescantError(str(error)) from None
        except RecursionError:
            raise DescantError("the IR is nested too deeply") from None
        sys.stdout.flush()
        return module

    def _emit(self, chunk: ModuleOp | str, offset: int, stream: IO[bytes]) -> None:
        try:
            module = self._transform(chunk, offset)
            if self.json is None:
                stream.write(self.output_resulting_program(module).encode())
            else:
                self.json.write(module, stream)
        except DescantError as error:
            is_syntax = isinstance(error, _SyntaxError)
            if not (self.args.parsing_diagnostics if is_syntax else self.args.verify_diagnostics):
                raise
            print(error, flush=True)


def _standard_input() -> AbstractContextManager[IO[str]]:
    # A copy, so that closing the text does not close the process's own stream.
    return as_text(io.BufferedReader(io.BytesIO(sys.stdin.buffer.read())))


class _SyntaxError(DescantError):
    names_file = True


def main() -> None:
    with command_line():
        DescantOpt().run()
