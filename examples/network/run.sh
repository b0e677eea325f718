#!/bin/sh
# A master, two operators and a query node on this machine, until Ctrl-C. Run `make install` first.
#   examples/network/run.sh [DATA_FOLDER]
set -eu

here=$(dirname "$0")
headrace=${HEADRACE:-$here/../../.venv/bin/headrace}
data=${1:-headrace-data/network}
: "${MASTER_PORT:=32049}" "${OP1_PORT:=32149}" "${OP2_PORT:=32159}" "${QUERY_PORT:=32349}"
nodes=

start() {
    name=$1 port=$2
    shift 2
    "$headrace" start --name "$name" --data "$data/$name" --port "$port" "$@" &
    nodes="$nodes $!"
}

trap 'kill $nodes; wait; exit 0' INT TERM

start master "$MASTER_PORT" --role master
start op1 "$OP1_PORT" --role operator --master "127.0.0.1:$MASTER_PORT" "$here/operator.al"
start op2 "$OP2_PORT" --role operator --master "127.0.0.1:$MASTER_PORT" "$here/operator.al"
start query "$QUERY_PORT" --role query --master "127.0.0.1:$MASTER_PORT"

cat <<TRY
Send to each operator, then ask the query node for both:
  curl 127.0.0.1:$OP1_PORT/data/plant/line1/temperature -d '{"value": 20}'
  curl 127.0.0.1:$OP2_PORT/data/plant/line2/temperature -d '{"value": 30}'
  curl 127.0.0.1:$QUERY_PORT/query -d 'select namespace, value from "plant/+/temperature"'
TRY
wait
