"""Finds common faults in Python source, which is parsed and never run."""

import ast


def find_faults(code: str) -> list[str]:
    try:
        tree = ast.parse(code)
    except SyntaxError as error:
        return [f"Line {error.lineno or 1}: this does not parse as Python ({error.msg})."]
    except (ValueError, RecursionError, MemoryError):  # a null byte, or nesting too deep for the parser
        return ["Line 1: this does not parse as Python."]
    faults = sorted(fault for node in ast.walk(tree) if (fault := _fault(node)))
    return [f"Line {line}: {text}." for line, text in faults]


def _fault(node: ast.AST) -> tuple[int, str] | None:
    match node:
        case ast.ExceptHandler(type=None):
            return node.lineno, "a bare except also catches Ctrl-C"
        case ast.Call(func=ast.Name("eval" | "exec" as name)):
            return node.lineno, f"{name} runs any code that it is given"
        case ast.keyword("shell", ast.Constant(True)):
            return node.lineno, "shell=True allows command injection"
        case ast.Compare(ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(None)]):
            return node.lineno, "compare with None by `is`"
        case ast.arguments():
            for default in [*node.defaults, *node.kw_defaults]:
                if isinstance(default, ast.List | ast.Dict | ast.Set):
                    return default.lineno, "a mutable default is shared between calls"
    return None
