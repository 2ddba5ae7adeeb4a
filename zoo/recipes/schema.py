"""Every key of a recipe: its type, range, default and meaning. docs/recipes.md is made from it."""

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
    """Pads and crops at random, which moves an image by up to this many pixels each way."""
    padding: Annotated[Literal["black", "reflect"], AnyCase] | None = None
    """What fills the gap that a shift leaves."""
    flip: Annotated[bool | Literal["alternate"], PlainValidator(_flip)] | None = None
    """Mirrors half of the images, or with `alternate` each in every other epoch."""
    vertical_flip: bool | None = None
    """Turns half of the images upside down: for those with no up, as from a microscope."""
    quarter_turns: bool | None = None
    """Turns a square image by 0, 90, 180 or 270 degrees."""
    crop_area: Portion | None = None
    """A random resized crop keeps at least this share of the area, with an aspect ratio from 3:4 to
    4:3, as in torchvision. 1 turns it off."""
    jitter: Factor | None = None
    """Multiplies brightness, contrast and saturation each by 1 ± up to this."""
    hue: Annotated[float, Field(ge=0, le=0.5), _Number] | None = None
    """Turns colours about the grey axis by up to this fraction of a circle."""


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
    """The peak learning rate."""
    momentum: Fraction | None = None
    """The share of the last update that is kept."""
    nesterov: bool | None = None
    """Uses Nesterov's momentum."""
    alpha: Fraction | None = None
    """The decay of the mean square."""
    betas: tuple[Fraction, Fraction] | None = None
    """The decays of the mean and of the mean square."""
    eps: Positive | None = None
    """Added to the divisor."""
    ns_steps: Annotated[int, Field(ge=1, le=99), _Number] | None = None
    """Newton-Schulz iterations."""
    normalise: bool | None = None
    """Rescales each weight to a fixed norm before each step."""
    weight_decay: NonNegative
    """Pulls weights towards 0."""

    @model_validator(mode="after")
    def _check_nesterov(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov needs a momentum above 0. Set optimizer.nesterov=false.")
        return self


class Group(Section):
    """Parameters that train differently. Other keys are an optimizer's, and replace its own."""

    model_config = ConfigDict(extra="allow")
    parameters: Annotated[Layers, Field(min_length=1)]
    """The layers or tensors that belong to the group."""
    lr_factor: Positive | None = None
    """Multiplies the group's rate."""
    relative: bool | None = None
    """Also multiplies it by the size of the group's first weights: the median, over its matrices
    and convolutions, of their root mean square. `recipe.yaml` records the result."""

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
    """The fraction of the run over which the rate rises, in a straight line, to its peak."""
    milestones: tuple[Fraction, ...] | None = None
    """The fractions of the run at which the rate is multiplied by `gamma`."""
    gamma: Factor | None = None
    """The factor at each milestone."""
    end_factor: Factor | None = None
    """The last rate, as a share of the peak."""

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
    """How workers share what they learn."""
    sync_batch_norm: bool = False
    """Takes batch-norm's statistics over the global batch. It adds two small exchanges a layer, and
    buckets leave only after the last of them."""
    timeout: Positive = 120.0
    """Seconds that a rank waits for the others."""
    bucket_mb: Positive | None = None
    """A bucket is closed once it holds this many MiB of float32 gradients. Unset: 4."""
    density: Portion | None = None
    """The largest fraction of a bucket sent. Unset: 0.01 for `topk`, 0.1 for `threshold`."""
    threshold: Positive | None = None
    """The magnitude above which `threshold` sends a value. Unset: 0.03."""
    parts: Count | None = None
    """The number of parts under `partial`. Unset: 4."""
    staleness: Annotated[int, Field(ge=0, le=1000), _Number] | None = None
    """The most steps by which `server-async`'s parameters may lag. Unset: 1."""

    @property
    def sharing(self) -> dict[str, Any]:
        """The strategy and its settings."""
        return self.model_dump(exclude={"sync_batch_norm", "timeout"}, exclude_none=True)


class Recipe(Section):
    description: str = ""
    """Free text. `zoo list` shows its first line."""
    task: Task = Task()
    """What to learn."""
    model: Model
    """The network."""
    init: Text | None = None
    """A MODEL to start from, with a fresh optimizer and schedule."""
    freeze: Layers | None = None
    """Layers that do not train."""
    freeze_statistics: bool | None = None
    """Batch-norm trains on its stored statistics, and leaves them as they are."""
    data: Text = ""
    """A name from `zoo data list`, or a path. Without it, give `--data`."""
    image_size: Annotated[int, Field(ge=1, le=4096), _Number] | None = None
    """The height and width of the model's input. Unset: that of `init`, or the data's."""
    crop_fraction: Annotated[float, Field(ge=0.01, le=1), _Number] | None = None
    """Held-out images are resized to `image_size` over this, and their centre is cut out. Unset:
    that of `init`, or the data's."""
    augmentation: Augmentation = Augmentation()
    """Random changes to training images."""
    mixup: NonNegative | None = None
    """Blends each image and label with another of its batch. The share is drawn from Beta(`mixup`,
    `mixup`); 0.2 is usual."""
    cutmix: NonNegative | None = None
    """Pastes a box from the other image, with an area drawn likewise; 1 is usual. With both keys,
    each applies to half of the batches."""
    balance: Annotated[Literal["none", "weights", "resample"], AnyCase] | None = None
    """`weights` gives each class the same total weight in the loss; `resample` draws each equally
    often."""
    epochs: Count = 10
    """Passes over the training data."""
    max_steps: Count | None = None
    """A cap on the run's length. The schedule and any phases shrink to fit, and the run counts as
    finished."""
    patience: Count | None = None
    """Stops early, after this many validations without a better score."""
    batch_size: Count = 128
    """Samples in a step, for all workers together."""
    accumulate: Annotated[int, Field(ge=1, le=256), _Number] | None = None
    """Runs each batch in this many parts, which takes less memory. Only batch-norm and random draws
    notice."""
    label_smoothing: Fraction = 0.0
    """Applies to the training loss only."""
    optimizer: Optimizer = Optimizer.model_validate({})
    """How gradients change the weights."""
    groups: tuple[Group, ...] | None = None
    """Parameters with optimizer settings of their own."""
    clip_norm: Positive | None = None
    """Scales the gradients down to at most this total norm."""
    schedule: Schedule = Schedule.model_validate({})
    """How the learning rate changes over the run."""
    ema: Fraction | None = None
    """Scores and saves a moving average of the weights and running statistics, with this decay,
    such as 0.999. After t steps the decay is at most t / (t + 9)."""
    precision: Annotated[Literal["auto", "fp32", "tf32", "bf16", "fp16"], AnyCase] = "auto"
    """The type of convolutions' and matrix products' factors. Weights stay float32."""
    seed: Annotated[int, Field(ge=0, lt=2**63), _Number] = 0
    """Seeds the initial weights, the order of the data, augmentation and dropout."""
    validate_every: Count | None = None
    """Steps between validations. Unset: an epoch."""
    checkpoint_every: Count | None = None
    """Steps between checkpoints. Unset: about an epoch."""
    tensorboard: bool | None = None
    """Also writes the metrics for TensorBoard."""
    distributed: Distributed = Distributed()
    """How several workers train together."""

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
