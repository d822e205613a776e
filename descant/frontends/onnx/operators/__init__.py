"""A function for each ONNX operator, with a file for each family."""

from descant.frontends.onnx.operators import elementwise, linear_algebra, movement, reduction

OPERATORS = {
    name: operator
    for family in (elementwise, linear_algebra, movement, reduction)
    for name, operator in family.operators.items()
}
