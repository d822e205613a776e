"""`descant-opt`: xDSL's driver, with our readers, atomic output and errors with a place."""

import io
import sys
import traceback
import warnings
from argparse import ArgumentParser
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from difflib import get_close_matches
from pathlib import Path
from typing import IO, Any, cast

from xdsl.dialects.builtin import ModuleOp
from xdsl.targets import get_all_targets
from xdsl.targets.mlir import MLIRTarget
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline, parse_spec
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.utils.lexer import Input
from xdsl.xdsl_opt_main import xDSLOptMain

from descant.api.ir_files import from_upstream
from descant.api.loading import load
from descant.api.model import Model
from descant.api.saving import save
from descant.backends.tabla.driver import TablaJsonTarget
from descant.ir.context import plugin_dialects
from descant.ir.parser import InvalidText, new_parser
from descant.ir.text import Style, print_ir, read_ir_text, stream_ir, write_ir
from descant.ir.verification import verify_module
from descant.passes.registry import PASSES, users_passes
from descant.support import progress
from descant.support.errors import DescantError, DescantWarning, PlugInFailed, blaming
from descant.support.files import as_text, reading_text, writing
from descant.support.plugins import reporting_plugin_faults
from descant.support.user_code import faults_in
from descant.tools.bindings import parse_shapes, parse_sizes
from descant.tools.console import DIFFERENCE, command_line
from descant.tools.driver.arguments import add_arguments
from descant.tools.driver.diagnostics import Diagnostic, Failure, SourceMap
from descant.tools.driver.expectations import Expectation, mismatches, read_expectations
from descant.tools.driver.pass_runner import PassRunner
from descant.tools.plugins import load_plugin_files
from descant.tools.universe import TARGETS

_SEPARATOR = "// -----"
_OTHER_MODELS = (".onnx", ".srdfg", ".zip", ".py")
"""IR text must not go under such a name, where it could replace the source."""

Chunk = ModuleOp | Input[str]
"""A model that another reader made, or one part of the IR text."""


class DescantOpt(xDSLOptMain):
    def __init__(self, arguments: Sequence[str] | None = None):
        try:
            description = "Descant's pass driver. It reads .mlir, .onnx, .json, .srdfg and .py."
            super().__init__(description, arguments)
            args = self.args
            if args.target == "mlir" and (args.output_file or "").lower().endswith(".json"):
                args.target = TablaJsonTarget.name
            target = parse_spec(args.target)
            is_json, self.writes_ir = target.name == TablaJsonTarget.name, target.name == "mlir"
            self.json = TablaJsonTarget.from_spec(target) if is_json else None
            mlir = MLIRTarget.from_spec(target) if self.writes_ir else MLIRTarget()
        except (ValueError, ArgSpecParseError) as error:
            raise DescantError(str(error)) from None
        self.style = Style(
            generic=args.print_op_generic or mlir.print_generic_format,
            locations=args.print_debuginfo or mlir.print_debuginfo,
            properties_as_attributes=args.print_no_properties
            or mlir.print_properties_as_attributes,
            colored=args.syntax_highlight or mlir.syntax_highlight,
        )
        self.runner = PassRunner(
            self.ctx,
            self.style,
            verify=not args.disable_verify,
            print_after_all=args.print_ir_after_all,
            print_between=args.print_between_passes,
            print_times=args.time_passes,
            print_statistics=args.pass_statistics,
        )
        self._sources = SourceMap(ModuleOp([]))
        """The source locations of the chunk that is being transformed."""

    def register_all_arguments(self, arg_parser: ArgumentParser) -> None:
        add_arguments(arg_parser, PASSES, self.available_targets)

    def register_all_targets(self) -> None:
        """xDSL's other targets print dialects that no model of ours holds."""
        super().register_all_targets()
        for name in get_all_targets().keys() - {"mlir"}:
            del self.available_targets[name]
        self.available_targets |= TARGETS

    def register_all_frontends(self) -> None:
        """xDSL only checks the name. `_chunks` reads the file."""
        super().register_all_frontends()
        self.available_frontends["linalg"] = self.available_frontends["mlir"]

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
            # No weights file can lie beside a pipe or a device.
            is_stream = output is None or (Path(output).exists() and not Path(output).is_file())
            is_ir_file = output is not None and self.writes_ir
            is_testing = self.args.verify_diagnostics or self.args.parsing_diagnostics
            if is_ir_file and Path(output or "").suffix.lower() in _OTHER_MODELS:
                if len(chunks) > 1:
                    raise DescantError("several modules can be written only as IR text")
                if self._expectations(chunks[0]):
                    raise DescantError("expected diagnostics can be checked only with text output")
                with self._transformed(chunks[0]) as module:
                    save(Model(module, source), output or "", optimize=0)
            elif is_ir_file and len(chunks) == 1 and not is_testing and not is_stream:
                with self._transformed(chunks[0]) as module:
                    write_ir(module, output or "", self.style, [*self.ctx.loaded_dialects])
            else:
                with (
                    nullcontext(sys.stdout.buffer) if output is None else writing(output) as stream
                ):
                    self._emit_all(chunks, stream)

    def _chunks(self, source: str | None) -> list[Chunk]:
        if self.args.frontend not in (None, "mlir", "linalg"):
            raise DescantError("-f takes only mlir or linalg; other formats go by their suffix")
        if source is not None and Path(source).suffix.lower() != ".mlir" and not self.args.frontend:
            shapes, sizes = parse_shapes(self.args.shape), parse_sizes(self.args.size)
            return [load(source, shapes, sizes=sizes).module]
        if self.args.shape or self.args.size:
            raise DescantError(
                "IR takes no --shape or --size; -p specialize-shapes fixes open sizes"
            )
        with _standard_input() if source is None else reading_text(source) as stream:
            text = read_ir_text(stream)
        if not text and not self.args.parsing_diagnostics:
            raise DescantError("the input is empty")
        if self.args.frontend == "linalg":
            return [from_upstream(text, source or "stdin")]
        chunks: list[Chunk] = []
        line = 0
        for part in text.split(_SEPARATOR) if self.args.split_input_file else [text]:
            # Blank lines in front give errors the line numbers of the whole file.
            chunks.append(Input("\n" * line + part, source or "stdin"))
            line += part.count("\n")
        return chunks

    def _parse(self, chunk: Chunk) -> ModuleOp:
        self._sources = SourceMap(chunk if isinstance(chunk, ModuleOp) else ModuleOp([]))
        if isinstance(chunk, ModuleOp):
            if self.runner.verify:
                verify_module(chunk)
            return chunk
        parser = new_parser(self.ctx, chunk.content, chunk.name)
        module = parser.parse_module(not self.args.no_implicit_module)
        if self.runner.verify:
            parser.verify(module)
        self._sources = SourceMap(module, parser)
        return module

    @contextmanager
    def _transformed(self, chunk: Chunk) -> Generator[ModuleOp]:
        """The module after the passes. Errors, also in writing it, get their place in the text."""
        try:
            module = self._parse(chunk)
            with reporting_plugin_faults(), faults_in(*self.args.load), self._progress():
                self.runner.run(self.pipeline.passes, module)
            sys.stdout.flush()
            yield module
        except PlugInFailed:
            raise
        except (ParseError, InvalidText) as error:
            raise Failure.in_text(error) from None
        except DiagnosticException as error:
            raise Failure.in_passes(error, self._sources.of_error(error)) from None
        except RecursionError:
            raise Failure.in_text(InvalidText("the IR is nested too deeply")) from None

    def _progress(self) -> AbstractContextManager[None]:
        """A bar would get in the way of what the passes print."""
        args = self.args
        prints = args.print_between_passes or args.print_ir_after_all or args.time_passes
        return nullcontext() if prints else progress.working("Running passes")

    def _emit(self, chunk: Chunk, stream: IO[bytes]) -> None:
        with self._transformed(chunk) as module:
            dialects = [*self.ctx.loaded_dialects]
            if self.json is not None:
                self.json.write(module, stream)
            elif not self.writes_ir:
                stream.write(self.output_resulting_program(module).encode())
            elif self.args.elide_weights or self.style.colored or stream.isatty():
                stream.write(print_ir(module, self.style, dialects).encode())
            else:
                stream_ir(module, stream, self.style, dialects)

    def _expectations(self, chunk: Chunk) -> list[Expectation]:
        if isinstance(chunk, ModuleOp) or not self.args.verify_diagnostics:
            return []
        return read_expectations(chunk)

    def _emit_all(self, chunks: Sequence[Chunk], stream: IO[bytes]) -> None:
        expectations = [self._expectations(chunk) for chunk in chunks]
        is_checked, has_failed = any(expectations), False
        for position, (chunk, expected) in enumerate(zip(chunks, expectations, strict=True)):
            stream.write(f"{_SEPARATOR}\n".encode() if position else b"")
            stream.flush()
            if not is_checked:
                self._emit_or_print_error(chunk, stream)
                continue
            diagnostics = self._emit_and_collect(chunk, stream)
            for message in mismatches(self.get_input_name(), expected, diagnostics):
                print(f"error: {message}", file=sys.stderr)
                has_failed = True
        stream.flush()
        if has_failed:
            sys.exit(DIFFERENCE)

    def _emit_or_print_error(self, chunk: Chunk, stream: IO[bytes]) -> None:
        """For tests that look for the message with FileCheck, as xDSL's do."""
        try:
            self._emit(chunk, stream)
        except Failure as failure:
            args = self.args
            if not (args.parsing_diagnostics if failure.is_syntax else args.verify_diagnostics):
                raise
            print(failure.plain, flush=True)

    def _emit_and_collect(self, chunk: Chunk, stream: IO[bytes]) -> list[Diagnostic]:
        found: list[Diagnostic] = []
        show = warnings.showwarning

        def collect(message: Warning | str, category: type[Warning], *rest: Any) -> None:
            if not issubclass(category, DescantWarning):
                return show(message, category, *rest)
            frames = (frame for frame, _ in traceback.walk_stack(None))
            found.extend(self._sources.of_message("warning", str(message), frames))
            return None

        with warnings.catch_warnings(action="always", category=DescantWarning):
            warnings.showwarning = collect
            try:
                self._emit(chunk, stream)
            except Failure as failure:
                found += failure.diagnostics
        return found


def _standard_input() -> AbstractContextManager[IO[str]]:
    return as_text(io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer)))


def main() -> None:
    with command_line():
        DescantOpt().run()
