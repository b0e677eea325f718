# Node-RED running the example bridge, pointed at the Compose file's brokers.
FROM nodered/node-red:4.1
RUN npm install --no-audit --no-fund node-red-contrib-kafkajs@0.0.7
COPY --from=flows mqtt-to-kafka.json /tmp/
RUN sed -e 's/"127.0.0.1"/"mosquitto"/' -e 's/127.0.0.1:9092/kafka:9092/' /tmp/mqtt-to-kafka.json > /data/flows.json
ENV NODE_RED_DISABLE_TELEMETRY=true
