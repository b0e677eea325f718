"""The MQTT wire format, and the client that subscribes at a broker."""
