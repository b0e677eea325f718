"""The built-in MQTT listener: devices publish straight to the node."""
