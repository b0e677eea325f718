# Telegraf's JSON output, single or batched. Each measurement gets a table, and each field and tag a column.
<telegraf = {"mapping": {
    "id": "telegraf",
    "table": "bring [name]",
    "readings": "metrics",
    "schema": {
        "timestamp": {"type": "timestamp", "bring": "[timestamp]", "default": "now()", "apply": "epoch_to_datetime"},
        "*": {"type": "*", "bring": ["fields", "tags"]}}}}>
blockchain insert where policy = !telegraf and local = true

<run msg client where broker = rest and user-agent = anylog and
    topic = (name = telegraf/# and dbms = !default_dbms and policy = telegraf and dynamic = true)>
