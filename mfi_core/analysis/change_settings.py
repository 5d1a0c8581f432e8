"""What `diff` compares, and which changes it lists. The commands import this without Numba."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mfi_core.settings.base import BaseSettings, Duration, as_labels

Change = Literal["appeared", "vanished", "rose", "fell"]


class ChangeSettings(BaseSettings):
    last: Duration | None = Field(
        None, title="DURATION", description="Compare the newest stretch of event time, such as 1h."
    )
    against: Duration | None = Field(
        None,
        title="DURATION",
        description="Compare it with this much time before it. Default: all before it.",
    )
    significant: bool = Field(
        False,
        description="List only changes that neither luck nor another change explains, "
        "most surprising first.",
    )
    only: Annotated[tuple[Change, ...], BeforeValidator(as_labels)] = Field(
        (),
        title="KIND",
        description="List only sets that appeared, vanished, rose or fell. Repeats.",
    )

    @model_validator(mode="after")
    def _check_stretches(self) -> Self:
        if self.against and not self.last:
            raise ValueError("--against is the stretch before --last; give that too, such as 1h")
        return self
