# The same as generic-mqtt.al, for devices that POST. It needs no broker.
#
#   headrace start examples/generic-rest.al
#   curl http://127.0.0.1:32149/data/vessel-data2/speed -d '{"boat": "Helios", "value": 7.5}'
#   headrace sql "select * from speed_1"

<run msg client where broker=rest and user-agent=anylog and log=false and
    master_node=!ledger_conn and
    topic=(name=vessel-data2/# and dbms=!default_dbms and dynamic=true)>
