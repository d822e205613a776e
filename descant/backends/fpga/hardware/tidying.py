"""Makes the Verilog that Amaranth writes easier to read, and leaves its logic as it is."""

import re

_HEADER = """\
// Written by Descant.
// Amaranth counts on Verilog to widen operands, and gives defaults before a case, not in it.
/* verilator lint_off WIDTH */
/* verilator lint_off CASEINCOMPLETE */

"""
_FOOTER = """
/* verilator lint_on CASEINCOMPLETE */
/* verilator lint_on WIDTH */
"""
_ESCAPED = re.compile(r"\\(\S+) ")
_FIELD = re.compile(r"^  assign (\\\w+\.\S+ ) = (\w+\[[\d:]+\]);\n", re.MULTILINE)
_ABOUT_FIELD = re.compile(r"  (?:assign|wire(?: signed)?(?: \[\S+\])?) (\\\w+\.\S+ )(?:;| =)")
_BITS = re.compile(r"\b\w+\[[\d:]+\]")
_TRIGGER = re.compile(r"^  reg (\\\$auto\S+ ) = 0;\n(.*)^endmodule", re.MULTILINE | re.DOTALL)


def _with_fields_by_name(module: str) -> str:
    """Amaranth names each field of a structure, but refers to it by the numbers of its bits."""
    names = {bits: name for name, bits in _FIELD.findall(module)}

    def renamed(line: str) -> str:
        if not line.startswith(("  assign ", "    .")) or _ABOUT_FIELD.match(line):
            return line
        target, mark, source = line.partition(" = " if " = " in line else "(")
        return target + mark + _BITS.sub(lambda bits: names.get(bits[0], bits[0]), source)

    lines = [(renamed(x), _ABOUT_FIELD.match(x)) for x in module.splitlines(keepends=True)]
    used = {name[0] for line, field in lines if not field for name in _ESCAPED.finditer(line)}
    return "".join(line for line, field in lines if not field or field[1] in used)


def _with_trigger_as_event(module: str) -> str:
    """Set Yosys's trigger of each `always @*` in an `initial` block.

    In SystemVerilog, a declaration's initial value triggers nothing.
    """
    return _TRIGGER.sub(r"  reg \1;\n\2  initial \1 = 0;\nendmodule", module)


def _with_plain_names(text: str) -> str:
    taken = {*re.findall(r"\w+", _ESCAPED.sub(" ", text))}
    plain = dict[str, str]()
    for name in dict.fromkeys(_ESCAPED.findall(text)):
        made = "at_time_zero" if name.startswith("$auto") else re.sub(r"^\$", "n", name)
        made = re.sub(r"[\W_]+", "_", made)
        # One that was escaped though it is plain is a keyword.
        while made in taken or made == name:
            made += "_"
        taken.add(made)
        plain[name] = made
    return _ESCAPED.sub(lambda match: plain[match[1]], text)


def tidied(text: str) -> str:
    text = re.sub(r"^ *\(\* init = .*\n", "", text, flags=re.MULTILINE)
    modules = re.findall(r"^module .*?^endmodule\n", text, re.MULTILINE | re.DOTALL)
    # Yosys can fail on a module that comes before those that it uses.
    text = "\n".join(_with_trigger_as_event(_with_fields_by_name(x)) for x in reversed(modules))
    return _HEADER + _with_plain_names(text) + _FOOTER
