"""How the job runs."""

from mfi_core.settings.base import BaseSettings


class JobSettings(BaseSettings):
    """The settings of the Spark session, the stream and the output."""
