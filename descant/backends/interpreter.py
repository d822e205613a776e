"""The numpy interpreter: the reference for every pass and back end, at any mix of levels."""

from xdsl.dialects.builtin import ModuleOp

from descant.backends.executable import Kernel
from descant.dialects.core.evaluate import Evaluator
from descant.dialects.core.signature import main_function


def compile_kernel(module: ModuleOp) -> Kernel:
    return Evaluator.of(main_function(module))
