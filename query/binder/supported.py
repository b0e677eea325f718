"""The syntax that the binder understands. sqlglot parses much more, and none of that may be ignored in silence."""

import re

from sqlglot import exp

from query.errors import SqlError
from query.parser import position

_TAIL = "order limit offset with_"
_PARTS: dict[str, str] = {
    "Select": f"expressions distinct from_ joins where group having windows {_TAIL}",
    "Union Intersect Except": f"this expression distinct {_TAIL}",
    "Subquery": f"this alias joins {_TAIL}",
    "With": "expressions",
    "CTE": "this alias materialized",
    "Table": "this db alias joins",
    "TableAlias": "this columns",
    "Values": "expressions alias",
    "Join": "this on using side kind method",
    "From Where Having Paren Neg Pos Not Exists Any All Var Boolean ByteString": "this",
    "Group Tuple Array": "expressions",
    "Order": "this expressions",
    "Ordered": "this desc nulls_first",
    "Limit Offset": "expression",
    "Fetch": "direction count limit_options",
    "LimitOptions": "rows",
    "Distinct": "expressions on",
    "Star Null CurrentDate CurrentTimestamp Localtimestamp": "",
    "Identifier": "this quoted",
    "Column": "this table",
    "Alias": "this alias",
    "Literal": "this is_string",
    "Anonymous": "this expressions",
    "Cast": "this to",
    "DataType": "this",
    "Add Sub Mul Div Mod Pow DPipe": "this expression typed safe",
    "EQ NEQ LT LTE GT GTE NullSafeEQ NullSafeNEQ And Or RegexpLike RegexpILike Escape": "this expression",
    "BitwiseAnd BitwiseOr BitwiseXor BitwiseLeftShift BitwiseRightShift": "this expression",
    "Is Like ILike": "this expression negate",
    "Between": "this low high",
    "In": "this expressions query",
    "Case": "this ifs default",
    "If": "this true",
    "Extract": "this expression uses_session_timezone zero_based_dow",
    "Filter WithinGroup": "this expression",
    "AtTimeZone": "this zone",
    "Substring": "this start length",
    "StrPosition": "this substr",
    "Trim": "this expression position",
    "Window": "this partition_by order spec alias over",
    "WindowSpec": "kind start start_side end end_side",
    "JSONExtract JSONExtractScalar": "this expression only_json_types",
    "JSONPath": "expressions",
    "JSONPathRoot JSONPathKey JSONPathSubscript": "this quoted",
}
_SUPPORTED = {name: set(parts.split()) for names, parts in _PARTS.items() for name in names.split()}


def unsupported(what: str, node: exp.Expr) -> SqlError:
    return SqlError(f"{what} is not supported", position(node))


def describe(node: exp.Expr) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(node).__name__).upper()


def check_supported(tree: exp.Expr) -> None:
    for node in tree.walk():
        known = _SUPPORTED.get(type(node).__name__)
        if known is None:
            raise unsupported(describe(node), node)
        for part, value in node.args.items():
            if part not in known and value:
                raise unsupported(f"{part.strip('_').replace('_', ' ').upper()} in {describe(node)}", node)
