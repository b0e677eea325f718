# EdgeX events. Values arrive as text, and `valueType` says what they are. Each resource gets a table.
<edgex = {"mapping": {
    "id": "edgex",
    "table": "bring [resourceName]",
    "readings": "readings",
    "schema": {
        "__start__": {"script": ["if [valueType] == Binary then streaming data ignore event"]},
        "timestamp": {"type": "timestamp", "bring": "[origin]", "default": "now()"},
        "device": {"type": "str", "bring": "[deviceName]", "root": true},
        "value": {"type": "bring [valueType]", "bring": "[value]"},
        "units": {"type": "str", "default": null}}}}>
blockchain insert where policy = !edgex and local = true

<run msg client where broker = rest and user-agent = anylog and
    topic = (name = edgex/# and dbms = !default_dbms and policy = edgex and dynamic = true)>
