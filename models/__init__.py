"""The official models' catalogue and data, and the exporter that made them."""
