"""One frozen, validated object, from which flags, TOML keys and Python arguments all come."""

from mfi_core.settings.inputs import InputSettings
from mfi_core.settings.job import JobSettings
from mfi_core.settings.mining import MiningSettings

__all__ = ["InputSettings", "JobSettings", "MiningSettings", "Settings"]


class Settings(JobSettings, InputSettings, MiningSettings):
    """Everything that `mfi run` takes."""
