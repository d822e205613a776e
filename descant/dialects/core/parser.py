"""xDSL's parser, mended to read the names that its printer writes."""

from xdsl.context import Context
from xdsl.parser import Parser
from xdsl.utils.lexer import Input, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral


class _Lexer(MLIRLexer):
    """The printer escapes letters outside ASCII, and the stock lexer then takes them for bytes."""

    def lex(self) -> MLIRToken:
        token = super().lex()
        if token.kind is not MLIRTokenKind.BYTES_LIT:
            return token
        try:
            StringLiteral.from_span(token.span).bytes_contents.decode()
        except UnicodeDecodeError:
            return token
        return Token(MLIRTokenKind.STRING_LIT, token.span)


def new_parser(context: Context, text: str, file: str) -> Parser:
    parser = Parser(context, text, file)
    lexer = _Lexer(Input(text, file))
    lexer.pos = parser.lexer.pos
    parser._parser_state.lexer = lexer  # pyright: ignore[reportPrivateUsage]
    return parser
