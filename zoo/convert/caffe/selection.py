"""Which layers a deployed net has: phase rules, and what becomes of the training layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from zoo.convert.caffe import schema
from zoo.convert.caffe.problems import Problem
from zoo.convert.caffe.prototxt import Definition, Layer
from zoo.convert.caffe.schema import Message
from zoo.errors import did_you_mean

DATA_LAYERS = {"AnnotatedData", "Data", "HDF5Data", "ImageData", "WindowData"}
SOURCES = DATA_LAYERS | {"DummyData", "Input", "MemoryData"}
_SCORERS = {
    "Accuracy",
    "ContrastiveLoss",
    "DetectionEvaluate",
    "EuclideanLoss",
    "HingeLoss",
    "InfogainLoss",
    "MultiBoxLoss",
    "MultinomialLogisticLoss",
    "SigmoidCrossEntropyLoss",
    "SoftmaxWithLoss",
}
_WEIGHTLESS = {"Concat", "Eltwise", "Flatten", "Power", "Reshape", "Silence", "Slice", "Split"}


@dataclass
class Selection:
    layers: list[Layer] = field(default_factory=list)
    dropped: list[Layer] = field(default_factory=list)
    targets: set[str] = field(default_factory=set)  # Blobs that only served as the right answer.
    scores: set[str] = field(default_factory=set)  # Blobs that were scored as classes.
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def select(definition: Definition, stages: Sequence[str], level: int | None) -> Selection:
    selection, state = Selection(), definition.net.state
    rules = [
        rule
        for layer in definition.layers
        for rule in (*layer.message.include, *layer.message.exclude)
    ]
    known = {stage for rule in rules for stage in (*rule.stage, *rule.not_stage)}
    for stage in set(stages) - known:
        advice = did_you_mean(stage, known) if known else "It has no stages."
        selection.problems.append(Problem(0, f"no rule names the stage '{stage}'. {advice}"))
    active = {*state.stage, *stages}
    if known and not active:
        selection.notes.append(
            f"No stage is active. --stage picks from: {', '.join(sorted(known))}"
        )
    level = state.level if level is None else level
    kept = set()
    for layer in definition.layers:
        include, exclude = layer.message.include, layer.message.exclude
        if include and exclude:
            selection.problems.append(layer.problem("has both include and exclude rules"))
        matches = any(_matches(rule, active, level) for rule in include or exclude)
        # A rule that was not understood may have decided wrongly, so its faults must be heard.
        is_unsure = any("'include." in text or "'exclude." in text for _, text in layer.faults)
        if matches == bool(include) or is_unsure or not layer.is_readable:
            kept.add(layer)
    if not definition.net.input and not any(layer.type in SOURCES for layer in kept):
        kept.update(_spare_source(definition.layers, selection))
    _deploy([layer for layer in definition.layers if layer in kept], selection)
    return selection


def _matches(rule: Message, stages: set[str], level: int) -> bool:
    return (
        (not rule.HasField("phase") or schema.choice(rule, "phase") == "TEST")
        and (not rule.HasField("min_level") or level >= rule.min_level)
        and (not rule.HasField("max_level") or level <= rule.max_level)
        and stages.issuperset(rule.stage)
        and stages.isdisjoint(rule.not_stage)
    )


def _spare_source(layers: Sequence[Layer], selection: Selection) -> list[Layer]:
    """When the rules leave no input, any data layer shows what the input is: TEST's, if any."""

    def is_for_training(layer: Layer) -> bool:
        return all(schema.choice(rule, "phase") == "TRAIN" for rule in layer.message.include)

    spare = sorted((layer for layer in layers if layer.type in SOURCES), key=is_for_training)[:1]
    for layer in spare:
        selection.notes.append(f"The rules leave no input, so line {layer.line} supplies it")
    return spare


def _deploy(layers: list[Layer], selection: Selection) -> None:
    """Turn SoftmaxWithLoss into Softmax, and drop the other scorers with what feeds only them."""
    softened = {tuple(layer.bottoms) for layer in layers if layer.type == "Softmax"}
    needed: set[str] = set()
    computed = _computed(layers)
    for layer in reversed(layers):
        predictions = layer.bottoms[: 2 if layer.type == "ContrastiveLoss" else 1]
        if layer.type == "EuclideanLoss":  # It is symmetric, so either may be the prediction.
            predictions = [name for name in layer.bottoms if name in computed] or predictions
        is_scorer = layer.type in _SCORERS and layer.is_readable
        if is_scorer:
            selection.targets |= set(layer.bottoms) - set(predictions) - needed
            selection.targets -= set(predictions)
            if layer.type in ("Accuracy", "SoftmaxWithLoss", "HingeLoss"):
                selection.scores.update(predictions)
            if layer.type == "SoftmaxWithLoss" and tuple(predictions) not in softened:
                softened.add(tuple(predictions))
                selection.layers.append(_as_softmax(layer))
            else:
                selection.dropped.append(layer)
            needed.update(predictions)
        elif layer.type == "HDF5Output":
            selection.dropped.append(layer)
        elif layer.type in _WEIGHTLESS and layer.tops and selection.targets >= set(layer.tops):
            selection.targets |= set(layer.bottoms) - needed
            selection.dropped.append(layer)
        else:
            selection.layers.append(layer)
            needed.update(layer.bottoms)
            selection.targets -= set(layer.bottoms)
    selection.layers.reverse()
    selection.dropped.reverse()


def _computed(layers: Sequence[Layer]) -> set[str]:
    """The blobs that are more than the data rearranged."""
    computed: set[str] = set()
    for layer in layers:
        if layer.type not in SOURCES | _WEIGHTLESS or not computed.isdisjoint(layer.bottoms):
            computed.update(layer.tops)
    return computed


def _as_softmax(loss: Layer) -> Layer:
    message = schema.new("Layer")
    message.CopyFrom(loss.message)
    message.type = "Softmax"
    message.bottom[:] = loss.bottoms[:1]
    message.top[:] = loss.tops[-1:] or [loss.name]  # A second top holds the probabilities.
    message.loss_weight[:] = message.loss_weight[:1] or [1]
    return Layer(message, loss.line, loss.faults)
