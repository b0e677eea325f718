# Kepware's IoT Gateway. Each tag gets a table, so `v` keeps its own type, with `q` as its quality and `t` as its time.
<kepware = {"mapping": {
    "id": "kepware",
    "table": "bring [id]",
    "readings": "values",
    "schema": {
        "timestamp": {"type": "timestamp", "bring": "[t]", "default": "now()"},
        "good": {"type": "bool", "bring": "[q]"},
        "*": {"type": "*", "bring": ["v"]}}}}>
blockchain insert where policy = !kepware and local = true

<run msg client where broker = rest and user-agent = anylog and
    topic = (name = iotgateway/# and dbms = !default_dbms and policy = kepware and dynamic = true)>
