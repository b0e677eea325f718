# Each operator stores what is POSTed to it under plant/, in daily partitions.
connect dbms mydb where type = sqlite
partition mydb * using timestamp by 1 day

<run msg client where broker = rest and user-agent = anylog and master_node = !ledger_conn and
    topic = (name = plant/# and dbms = mydb and dynamic = true)>
