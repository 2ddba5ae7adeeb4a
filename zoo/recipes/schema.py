"""Every key of a recipe, with its type, range and default."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from zoo.errors import did_you_mean


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}.")
    return value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _flip(value: Any) -> bool | str:
    if _lower(value) == "alternate":
        return "alternate"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError(f"should be true, false or alternate, not {value!r}.") from None


def _split_at_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [word.strip() for word in value.split(",")]
    # The layers of a Sequential are named by numbers.
    return [str(word) for word in value] if isinstance(value, list) else value


_Number = BeforeValidator(_not_boolean)
AnyCase = BeforeValidator(_lower)
Count = Annotated[int, Field(ge=1, le=10**9), _Number]
Positive = Annotated[float, Field(gt=0), _Number]
NonNegative = Annotated[float, Field(ge=0), _Number]
Fraction = Annotated[float, Field(ge=0, lt=1), _Number]
Factor = Annotated[float, Field(ge=0, le=1), _Number]
Portion = Annotated[float, Field(gt=0, le=1), _Number]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Layers = Annotated[tuple[Text, ...], BeforeValidator(_split_at_commas)]

# The model's name in a recipe that trains whichever model `init` holds.
MODEL_OF_INIT = "init"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Named(Section):
    """Keys besides `name` belong to the class that it names, and are checked against that."""

    model_config = ConfigDict(extra="allow")
    name: Text

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Model(Named):
    pass


class Task(Named):
    name: Annotated[Text, AnyCase] = "classify"


class Augmentation(Section):
    """What is left out is chosen by the data set."""

    shift: Annotated[int, Field(ge=0, le=1024), _Number] | None = None
    padding: Annotated[Literal["black", "reflect"], AnyCase] | None = None
    flip: Annotated[bool | str, PlainValidator(_flip)] | None = None
    vertical_flip: bool | None = None
    quarter_turns: bool | None = None
    crop_area: Portion | None = None
    jitter: Factor | None = None
    hue: Annotated[float, Field(ge=0, le=0.5), _Number] | None = None


class Choice(Section):
    """A section whose `name` decides which other keys apply, and their defaults."""

    KINDS: ClassVar[dict[str, dict[str, Any]]]
    name: str

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        given = {key: value for key, value in given.items() if value is not None}
        name = str(given.get("name", next(iter(cls.KINDS)))).lower()
        if name not in cls.KINDS:
            raise ValueError(f"there is none called '{name}'. {did_you_mean(name, cls.KINDS)}")
        defaults = cls.KINDS[name]
        for key in given:
            if key in cls.model_fields and key != "name" and key not in defaults:
                raise ValueError(f"{name} has no {key}. Its settings are: {', '.join(defaults)}.")
        return defaults | given | {"name": name}

    @property
    def settings(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.KINDS[self.name]}


class Optimizer(Choice):
    KINDS: ClassVar = {
        "sgd": {"lr": 0.1, "momentum": 0.0, "nesterov": False, "weight_decay": 0.0},
        "adagrad": {"lr": 1e-2, "eps": 1e-10, "weight_decay": 0.0},
        "rmsprop": {"lr": 1e-2, "alpha": 0.99, "momentum": 0.0, "eps": 1e-8, "weight_decay": 0.0},
        "adam": {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.0},
        "adamw": {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 1e-2},
        "muon": {
            "lr": 1e-3,
            "momentum": 0.95,
            "nesterov": True,
            "ns_steps": 5,
            "normalise": False,
            "weight_decay": 0.1,
        },
    }
    lr: Positive
    momentum: Fraction | None = None
    nesterov: bool | None = None
    alpha: Fraction | None = None
    betas: tuple[Fraction, Fraction] | None = None
    eps: Positive | None = None
    ns_steps: Annotated[int, Field(ge=1, le=99), _Number] | None = None
    normalise: bool | None = None
    weight_decay: NonNegative

    @model_validator(mode="after")
    def _check_nesterov(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0. Set optimizer.nesterov=false.")
        return self


class Group(Section):
    """Parameters that train differently. Other keys are an optimizer's, and replace its own.

    `relative` asks for `lr_factor` to be multiplied by the size of the weights, as a run starts.
    """

    model_config = ConfigDict(extra="allow")
    parameters: Annotated[Layers, Field(min_length=1)]
    lr_factor: Positive | None = None
    relative: bool | None = None

    def optimizer(self, main: Optimizer) -> Optimizer:
        given = dict(self.model_extra or {})
        inherits = str(given.get("name", main.name)).lower() == main.name
        chosen = Optimizer.model_validate(main.model_dump() | given if inherits else given)
        return chosen.model_copy(update={"lr": chosen.lr * (self.lr_factor or 1)})


class Schedule(Choice):
    """`warmup` and `milestones` are fractions of the run, so that they suit any length."""

    KINDS: ClassVar = {
        "constant": {"warmup": 0.0},
        "step": {"warmup": 0.0, "milestones": (0.5, 0.75), "gamma": 0.1},
        "exponential": {"warmup": 0.0, "end_factor": 0.01},
        "linear": {"warmup": 0.0, "end_factor": 0.0},
        "cosine": {"warmup": 0.0, "end_factor": 0.0},
    }
    warmup: Fraction
    milestones: tuple[Fraction, ...] | None = None
    gamma: Factor | None = None
    end_factor: Factor | None = None

    @model_validator(mode="after")
    def _check_end(self) -> Self:
        if self.name == "exponential" and not self.end_factor:
            raise ValueError("exponential decay cannot reach 0. Set an end_factor above 0.")
        return self


class Distributed(Section):
    """Settings that are left out have the strategy's defaults."""

    strategy: Annotated[
        Literal["allreduce", "half", "topk", "threshold", "partial", "server", "server-async"],
        AnyCase,
    ] = "allreduce"
    sync_batch_norm: bool = False
    timeout: Positive = 120.0
    bucket_mb: Positive | None = None
    density: Portion | None = None
    threshold: Positive | None = None
    parts: Count | None = None
    staleness: Annotated[int, Field(ge=0, le=1000), _Number] | None = None

    @property
    def sharing(self) -> dict[str, Any]:
        """The strategy and its settings."""
        return self.model_dump(exclude={"sync_batch_norm", "timeout"}, exclude_none=True)


class Recipe(Section):
    description: str = ""
    task: Task = Task()
    model: Model
    init: Text | None = None
    freeze: Layers | None = None
    freeze_statistics: bool | None = None
    data: Text = ""
    image_size: Annotated[int, Field(ge=1, le=4096), _Number] | None = None
    crop_fraction: Annotated[float, Field(ge=0.01, le=1), _Number] | None = None
    augmentation: Augmentation = Augmentation()
    mixup: NonNegative | None = None
    cutmix: NonNegative | None = None
    balance: Annotated[Literal["none", "weights", "resample"], AnyCase] | None = None
    epochs: Count = 10
    max_steps: Count | None = None
    patience: Count | None = None
    batch_size: Count = 128
    accumulate: Annotated[int, Field(ge=1, le=256), _Number] | None = None
    label_smoothing: Fraction = 0.0
    optimizer: Optimizer = Optimizer.model_validate({})
    groups: tuple[Group, ...] | None = None
    clip_norm: Positive | None = None
    schedule: Schedule = Schedule.model_validate({})
    ema: Fraction | None = None
    precision: Annotated[Literal["auto", "fp32", "tf32", "bf16", "fp16"], AnyCase] = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63), _Number] = 0
    validate_every: Count | None = None
    checkpoint_every: Count | None = None
    tensorboard: bool | None = None
    distributed: Distributed = Distributed()

    def as_dict(self) -> dict[str, Any]:
        """Plain values, without the keys that are not set."""
        plain = self.model_dump(mode="json", exclude_none=True)
        if not self.data:
            del plain["data"]
        if self.distributed == Distributed():
            del plain["distributed"]
        return plain | {"model": self.model.model_dump(mode="json")}  # A model may want a null.


SECTIONS: dict[str, type[Section]] = {
    "task": Task,
    "model": Model,
    "augmentation": Augmentation,
    "optimizer": Optimizer,
    "schedule": Schedule,
    "distributed": Distributed,
}
KEYS = [
    *Recipe.model_fields,
    *(f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields),
]
