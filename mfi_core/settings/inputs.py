"""How to read the input, and what a transaction is."""

from mfi_core.settings.base import BaseSettings


class InputSettings(BaseSettings):
    """The settings that sources and shapes read."""
