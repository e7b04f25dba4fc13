"""The official models: their catalogue, assembly and cache."""
