"""Rewrites a node's syntax tree for what a function cannot do: dot access, and imports of `*` and `__future__`."""

import __future__

import ast
import re

from kovan_sandboxes.python.top_level import Tree

MODULE_OR_ASYNC_SYNTAX = re.compile(r"\b(?:await|async|__future__)\b|\bimport\s*\*")

# The rewritten code finds these among its built-ins.
READ_FIELD, WRITE_FIELD, WRITABLE_FIELDS, IMPORT_ALL = "__field__", "__set_field__", "__fields__", "__import_all__"
CALLED_FORMS = {"_items": "__items__", "_item": "__item__"}  # data today, and functions under Pyodide


def rewrite(tree: Tree) -> None:
    rewriter = _Rewriter()
    tree.function = rewriter.visit(tree.function)
    tree.flags = rewriter.flags


def _call(at: ast.expr | ast.stmt, name: str, *arguments: ast.expr | str) -> ast.Call:
    values = [ast.copy_location(ast.Constant(a), at) if isinstance(a, str) else a for a in arguments]
    return ast.copy_location(ast.Call(ast.copy_location(ast.Name(name, ast.Load()), at), values, []), at)


def _may_be_field(node: ast.Attribute) -> bool:
    # A class renames its `__private` attributes, which it could not do inside a string.
    return not (node.attr.startswith("__") or (isinstance(node.value, ast.Name) and node.value.id == "self"))


class _Rewriter(ast.NodeTransformer):
    flags = 0

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        node.value = self.visit(node.value)
        if not _may_be_field(node):
            return node
        if isinstance(node.ctx, ast.Load):
            return _call(node, READ_FIELD, node.value, node.attr)
        node.value = _call(node.value, WRITABLE_FIELDS, node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        """The commonest write needs no wrapper round the dict."""
        target = node.targets[0]
        if len(node.targets) > 1 or not (isinstance(target, ast.Attribute) and _may_be_field(target)):
            return self.generic_visit(node)
        call = _call(node, WRITE_FIELD, self.visit(node.value), self.visit(target.value), target.attr)
        return ast.copy_location(ast.Expr(call), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called = node.func
        if isinstance(called, ast.Name):
            called.id = CALLED_FORMS.get(called.id, called.id)
        elif isinstance(called, ast.Attribute) and called.attr != "to_py":
            # Data holds no functions, so this is a method, and stays as fast as it was.
            node.func = called.value
            self.generic_visit(node)
            called.value, node.func = node.func, called
            return node
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        """An annotation is kept as typed, since `dataclasses` and `typing` may read it as text."""
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        returns, node.returns = node.returns, None
        self.generic_visit(node)
        node.returns = returns
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        """The dotted names of a pattern are syntax, and cannot be calls."""
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        names = [alias.name for alias in node.names]
        if node.module == "__future__" and set(names) <= set(__future__.all_feature_names):
            if "annotations" in names:
                self.flags = __future__.annotations.compiler_flag
            return ast.copy_location(ast.Pass(), node)
        if names == ["*"] and node.module and not node.level:
            return ast.copy_location(ast.Expr(_call(node, IMPORT_ALL, node.module)), node)
        return node
