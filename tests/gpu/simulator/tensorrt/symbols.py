"""Whole numbers in place of the builder's symbolic expressions, and the structs that hold them."""

import math
import operator
from types import SimpleNamespace

_OPERATIONS = {"SUM": operator.add, "PROD": operator.mul, "CEIL_DIV": lambda a, b: math.ceil(a / b)}


class IDimensionExpr(SimpleNamespace):
    pass


class IExprBuilder:
    def constant(self, value):
        return IDimensionExpr(value=value)

    def operation(self, kind, first, second):
        return self.constant(_OPERATIONS[kind.name](first.value, second.value))


class ISymExpr:
    pass


class PluginTensorDesc(SimpleNamespace):
    pass


class DynamicPluginTensorDesc(SimpleNamespace):
    pass


def DimsExprs(rank):
    return [None] * rank
