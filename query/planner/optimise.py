"""The passes, in order."""

from query.planner.columns import prune_columns
from query.planner.filters import push_filters
from query.planner.split import split
from query.plans import Plan, outputs


def optimise(plan: Plan) -> Plan:
    return split(prune_columns(push_filters(plan), set(outputs(plan))))
