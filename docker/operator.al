# Both operators run this. The share group and the consumer group split each stream between them.

<run msg client where broker = mosquitto and port = 1883 and
    topic = (name = "$share/headrace/plant/#" and dbms = !default_dbms and dynamic = true)>

# Node-RED bridges the MQTT topics factory/# into this Kafka topic, with the MQTT topic as each record's key.
<run kafka consumer where ip = kafka and port = 9092 and group = headrace and
    kafka_topic = mqtt-bridge and path_from = key and
    topic = (name = "factory/#" and dbms = !default_dbms and dynamic = true)>
