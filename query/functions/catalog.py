"""Every scalar function, by name and by signature."""

from query.functions import casts, numbers, templates, text, times
from query.functions.function import Function
from query.terms import Type

BY_SIGNATURE: dict[tuple[str, tuple[Type, ...]], Function] = {
    (function.name, function.params): function
    for module in (numbers, text, times, templates, casts)
    for function in module.FUNCTIONS
}
OVERLOADS: dict[str, list[Function]] = {}
for _function in BY_SIGNATURE.values():
    OVERLOADS.setdefault(_function.name, []).append(_function)
