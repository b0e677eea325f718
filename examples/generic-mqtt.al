# Store everything that a broker carries under vessel-data2/, with no mapping.
# Each topic becomes a table and a leaf of the namespace, and each key becomes a column.
#
#   headrace start examples/generic-mqtt.al
#   mosquitto_pub -u demo -P 'demo4Pass!' -q 1 -t vessel-data2/speed -m '{"boat": "Helios", "value": 7.5}'
#   headrace sql "select * from speed_1"

<run msg client where broker=127.0.0.1 and port=1883 and user=demo and password=demo4Pass! and log=false and
    master_node=!ledger_conn and
    topic=(name=vessel-data2/# and dbms=!default_dbms and dynamic=true)>
