# A gateway POSTs the readings of many tags in one array. Only the five mapped columns are stored, and each row's
# `table` value is one more level under its topic, with a table of its own.
#
#   headrace start examples/factory.al
#   curl http://127.0.0.1:32149/data/factory-x/plc/press -d '[{"table": "Oil Temp", "tag": "oil", "value": 61.5}]'
#   headrace sql "select * from oil_temp_1"

<run msg client where broker = rest and user-agent = anylog and log = false and master_node = !ledger_conn and
    topic = (name = "factory-x/#" and dbms = !default_dbms and
        column.timestamp.timestamp = "bring [ts]" and   # A row with no `ts` gets its arrival time.
        column.tag.str = "bring [tag]" and
        column.plc.str = "bring [plc]" and
        column.mac.str = "bring [mac]" and
        column.value.float = "bring [value]" and
        dynamic = true)>
