"""The HTTP service: AnyLog's protocol, the plain routes and calls between nodes, all on one port."""
