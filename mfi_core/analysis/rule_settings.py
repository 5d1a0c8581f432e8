"""Which rules to keep. Apart from `rules`, so that `mfi --help` does not load the engine."""

from fractions import Fraction
from typing import Self

from pydantic import Field, model_validator

from mfi_core.settings.base import BaseSettings
from mfi_core.settings.mining import Share


class RuleSettings(BaseSettings):
    """Both thresholds are inclusive."""

    min_confidence: Share = Field(
        Fraction(0),
        title="SHARE",
        description="Keep only rules with at least this confidence, such as 0.3 or 30%.",
    )
    min_lift: float = Field(
        0,
        ge=0,
        title="X",
        description="Keep only rules with at least this lift. A lift of 1 means independence.",
    )
    redundant: bool = Field(
        False, description="Also list rules that are no more confident than a shorter one."
    )
    significant: bool = Field(
        False,
        description="Keep only rules that beat every shorter rule by more than chance explains.",
    )

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        if not 0 <= self.min_confidence <= 1:
            raise ValueError("--min-confidence is a share from 0 to 1; write it like 0.3 or 30%")
        if self.redundant and self.significant:
            raise ValueError("--significant leaves out what --redundant adds; give one of them")
        return self
