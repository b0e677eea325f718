"""Grafana's JSON datasource, with the payloads that AnyLog's dashboards use."""
