"""What `evalkit.toml`, or `[tool.evalkit]` in `pyproject.toml`, may say."""
