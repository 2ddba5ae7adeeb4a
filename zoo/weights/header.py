"""What a weights file says about its tensors."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator

FORMAT_VERSION = 1


class TrainingState(BaseModel):
    """What resuming needs besides tensors. It holds no times, so equal runs give equal files."""

    data_fingerprint: str
    environment: dict[str, str]
    loss_scaler: dict[str, int | float]
    loss_sum: float
    loss_samples: NonNegativeInt
    best_accuracy: float | None


class Header(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    code_sha256: str | None = None
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    image_shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    mean: tuple[FiniteFloat, ...]
    std: tuple[Annotated[FiniteFloat, Field(gt=0)], ...]
    step: NonNegativeInt
    training: TrainingState | None = None

    @model_validator(mode="after")
    def _check_channels(self) -> "Header":
        if not len(self.mean) == len(self.std) == self.image_shape[0]:
            raise ValueError("mean and std need one number for each channel")
        return self
