"""Arithmetic on a model's text, which must never reach `eval`."""

import ast
import operator
from collections.abc import Callable

from evalkit.graph import tool

_MAX_LENGTH = 200
_OPERATORS: dict[type[ast.AST], Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: operator.neg,
}


@tool
def calculate(expression: str) -> str:
    """Work out an expression made of numbers, brackets and + - * /."""
    if len(expression) > _MAX_LENGTH:
        raise ValueError(f"the expression is longer than {_MAX_LENGTH} characters")
    try:
        return f"{_value(ast.parse(expression.strip(), mode='eval').body):.15g}"
    except (SyntaxError, ArithmeticError) as error:
        raise ValueError(f"cannot work out {expression!r}") from error


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left), _value(right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand))
    raise ValueError("only numbers, brackets and + - * / are allowed")
