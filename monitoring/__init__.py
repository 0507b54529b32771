"""The one source of the alerts and the dashboards. `make generate` writes them into the chart."""
