"""What a weights file says about its tensors."""

import base64
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, NonNegativeInt, computed_field, model_validator

from zoo.datasets import Preprocessing
from zoo.errors import printable

FORMAT_VERSION = 2
# Version 1's way to give the preprocessing. Files still repeat it, for readers of that version.
_PLAIN_PREPROCESSING = ("image_shape", "mean", "std")


class Inputs(BaseModel):
    """What a model must know of its data. Each task fills in what applies to it."""

    classes: tuple[Annotated[str, AfterValidator(printable)], ...] = ()
    preprocessing: Preprocessing | None = None
    vocabulary: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("image_shape") and not given.get("preprocessing"):
            return given | {"preprocessing": {key: given.get(key) for key in _PLAIN_PREPROCESSING}}
        return given

    @computed_field  # type: ignore[prop-decorator]
    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        return self.preprocessing.image_shape if self.preprocessing else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def mean(self) -> tuple[float, ...]:
        return tuple(self.preprocessing.mean) if self.preprocessing else ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def std(self) -> tuple[float, ...]:
        return tuple(self.preprocessing.std) if self.preprocessing else ()


class Sums(BaseModel):
    """One worker's training metrics since the last validation, each added up over its rows."""

    metrics: dict[str, float] = {}
    rows: NonNegativeInt = 0


class TrainingState(BaseModel):
    """What resuming needs besides tensors. It holds no times, so equal runs give equal files."""

    data_fingerprint: str
    environment: dict[str, str]
    loss_scalers: dict[str, dict[str, int | float]]
    sums: list[Sums]
    best_score: float | None
    validations_since_best: NonNegativeInt = 0
    bytes_sent: NonNegativeInt = 0

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, given: Any) -> Any:
        if not isinstance(given, dict) or "loss_sum" not in given:
            return given
        return given | {
            "loss_scalers": {"optimizer": given.get("loss_scaler")},
            "sums": [{"metrics": {"loss": given["loss_sum"]}, "rows": given.get("loss_samples")}],
            "best_score": given.get("best_accuracy"),
        }


def _checked_keys(text: str) -> str:
    if len(base64.b64decode(text)) % 8:
        raise ValueError("expected base64 of 64-bit numbers")
    return text


class Header(Inputs):
    """The default `recipe` is that of a model which was imported, not trained."""

    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any] = {"model": {"name": "onnx"}}
    code_sha256: str | None = None
    data_fingerprint: str | None = None
    held_out_keys: Annotated[str, AfterValidator(_checked_keys)] | None = None
    step: NonNegativeInt = 0
    training: TrainingState | None = None

    @property
    def inputs(self) -> Inputs:
        return Inputs(**{name: getattr(self, name) for name in Inputs.model_fields})
