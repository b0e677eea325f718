# A master, two operators and a query node, fed by Mosquitto and by Kafka through Node-RED. See README.md.
name: headrace

x-node: &node
  image: headrace:local
  pull_policy: build
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-network: &network
  HEADRACE_PEER_TOKEN: ${HEADRACE_PEER_TOKEN:?set it to a secret of 16 characters or more}

x-operator: &operator
  <<: *node
  configs:
    - source: operator-script
      target: /etc/headrace/operator.al
  # A node retries whatever is not up yet, so nothing waits for a health check.
  depends_on: [master, mosquitto, kafka, postgres]

services:
  master:
    <<: *node
    command: start --role master --name master --advertise master
    environment: *network
    volumes: ["master:/data"]

  operator-1:
    <<: *operator
    command: start /etc/headrace/operator.al --role operator --master master:32149 --name operator-1 --advertise operator-1
    environment: *network
    ports: ["127.0.0.1:32149:32149"]
    volumes: ["operator-1:/data"]

  operator-2:
    <<: *operator
    command: start /etc/headrace/operator.al --role operator --master master:32149 --name operator-2 --advertise operator-2
    environment:
      <<: *network
      HEADRACE_DB: postgresql://headrace:${POSTGRES_PASSWORD:?set it to a secret of letters and digits}@postgres/headrace
    volumes: ["operator-2:/data"]

  query:
    <<: *node
    command: start --role query --master master:32149 --name query --advertise query
    environment: *network
    ports: ["127.0.0.1:32349:32149"]
    volumes: ["query:/data"]
    depends_on: [master]

  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    configs:
      - source: mosquitto
        target: /mosquitto/config/mosquitto.conf
    ports: ["127.0.0.1:1883:1883"]
    volumes: ["mosquitto:/mosquitto/data"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: headrace
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a secret of letters and digits}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]

  kafka:
    image: apache/kafka:3.9.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: ["CMD", "/opt/kafka/bin/kafka-topics.sh", "--bootstrap-server", "kafka:9092", "--list"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  node-red:
    build:
      context: node-red
      additional_contexts:
        flows: ../examples/node-red
    restart: unless-stopped
    ports: ["127.0.0.1:1880:1880"]
    volumes: ["node-red:/data"]
    depends_on:
      mosquitto:
        condition: service_started
      # Its Kafka node drops messages until it has connected.
      kafka:
        condition: service_healthy

configs:
  mosquitto:
    file: mosquitto.conf
  operator-script:
    file: operator.al

volumes:
  master:
  operator-1:
  operator-2:
  query:
  mosquitto:
  postgres:
  kafka:
  node-red:
