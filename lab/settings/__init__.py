"""Configs in TOML: reading them, and the choices of firmware that several kinds share."""
