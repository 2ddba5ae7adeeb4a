"""Reading a net's definition, of either generation, with the line of every layer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from google.protobuf import text_format

from zoo.convert.caffe import schema
from zoo.convert.caffe.outline import Block, Field, TextError, outline
from zoo.convert.caffe.problems import Problem, refuse
from zoo.convert.caffe.schema import Message
from zoo.convert.reading import as_text, is_text, read_bytes
from zoo.errors import ZooError

MAX_TEXT_BYTES = 16 * 2**20

# Settings that cannot change what a net computes, by the message that holds them.
_HARMLESS = re.compile(
    r"""\w+\.engine | Net\.(force_backward|debug_info)
    | (Old)?Layer\.(propagate_down|weight_decay|(loss|accuracy|\w+_loss|hdf5_output)_param)
    | Layer\.annotated_data_param | (|hdf5_|image_|window_)data\.\w+
    | detection_output\.(save_output_param|save_file|visualize|visualize_threshold)
    | Resize\.(prob|interp_mode) | transform\.(distort_param|expand_param|emit_constraint)""",
    re.VERBOSE,
)
_SOLVER_FIELDS = {"net", "train_net", "net_param", "base_lr", "lr_policy", "max_iter", "test_iter"}


@dataclass(eq=False)
class Layer:
    message: Message
    line: int
    # Unknown and invalid settings. They matter only if the layer ends up in the model.
    faults: list[tuple[int, str]] = field(default_factory=list)
    is_readable: bool = True

    def __post_init__(self) -> None:
        self.name: str = self.message.name
        self.type: str = self.message.type
        self.bottoms: list[str] = list(self.message.bottom)
        self.tops: list[str] = list(self.message.top)

    def problem(self, text: str, line: int = 0) -> Problem:
        return Problem(line or self.line, f"layer '{self.name}' ({self.type or 'no type'}) {text}")


@dataclass
class Definition:
    path: Path
    net: Message  # Without its layers.
    layers: list[Layer]
    problems: list[Problem]


def read_prototxt(path: Path) -> Definition:
    content = read_bytes(path, MAX_TEXT_BYTES)
    if not is_text(content):
        raise ZooError(
            f"{path} is not UTF-8 text, so it is not a prototxt. If it holds weights, the "
            "arguments are swapped: the order is NET.prototxt WEIGHTS.caffemodel."
        )
    text = as_text(content)
    try:
        whole = outline(text)
    except TextError as error:
        raise refuse(path, [Problem(error.line, str(error))]) from error
    _refuse_solver(path, whole)
    entries = [entry for entry in whole.fields if entry.name in ("layer", "layers")]
    if len({entry.name for entry in entries}) > 1:
        mixed = next(entry for entry in entries if entry.name != entries[0].name)
        raise refuse(path, [Problem(mixed.line, "a file uses `layer` or `layers`, never both")])
    layers = [_layer(text, entry.name, block) for entry in entries for block in entry.blocks]
    net = schema.new("Net")
    faults, _ = _parse(text, whole, net, [entry for entry in entries if entry.blocks])
    problems = [Problem(line, f"the net {fault}") for line, fault in faults]
    if not layers:
        raise refuse(path, [Problem(0, "it defines no layers, so it is not a net"), *problems])
    return Definition(path, net, layers, problems)


def _refuse_solver(path: Path, whole: Block) -> None:
    values = {entry.name: entry.value for entry in whole.fields}
    if not _SOLVER_FIELDS.isdisjoint(values):
        net = values.get("net") or values.get("train_net")
        named = f"the net that it names, {net!r}," if net else "the net's prototxt"
        raise ZooError(f"{path} is a solver file. Convert {named.replace(chr(34), '')} instead.")


def _layer(text: str, generation: str, block: Block) -> Layer:
    message = schema.new("Layer" if generation == "layer" else "OldLayer")
    faults, is_readable = _parse(text, block, message, [])
    if generation == "layers":
        message = _upgraded(message)
    written = {entry.name: entry.value.strip("\"'") for entry in block.fields}
    if generation == "layers" and "layer" in written:
        faults = [(block.line, "is in the format of 2013. Run Caffe's upgrade_net_proto_text")]
        is_readable = False
    if not is_readable:  # The parser stopped early: keep what is needed to name and skip it.
        message.name, message.type = written.get("name", ""), written.get("type", "")
        for key in ("bottom", "top"):
            names = [entry.value.strip("\"'") for entry in block.fields if entry.name == key]
            getattr(message, key)[:] = names
    return Layer(message, block.line, faults, is_readable)


def _upgraded(old: Message) -> Message:
    new = schema.new("Layer")
    new.type = schema.OLD_TYPES[old.type]
    by_blob = {"param": "name", "blob_share_mode": "share_mode", "blobs_lr": "lr_mult"}
    for descriptor, value in old.ListFields():
        key = descriptor.name
        if key in by_blob:
            for index, item in enumerate(value):
                spec = new.param[index] if index < len(new.param) else new.param.add()
                setattr(spec, by_blob[key], item)
        elif key == "name":
            new.name = value
        elif key != "type":
            getattr(new, key).MergeFrom(value)
    return new


def _parse(
    text: str, block: Block, message: Message, omitted: list[Field]
) -> tuple[list[tuple[int, str]], bool]:
    """Fill `message`. Returns the faults with their lines, and whether all the rest was read."""
    faults = []
    skipped = list(omitted)
    rest = [entry for entry in block.fields if not (omitted and entry.name == omitted[0].name)]
    for entry, fault in _unknown_fields(rest, message.DESCRIPTOR, ""):
        skipped.append(entry)
        if fault:
            faults.append((entry.line, fault))
    pieces, position = [], block.start
    for entry in sorted(skipped, key=lambda entry: entry.start):
        pieces += [text[position : entry.start], "\n" * text.count("\n", entry.start, entry.end)]
        position = entry.end
    try:
        text_format.Parse("".join([*pieces, text[position : block.end]]), message)
    except (text_format.ParseError, ValueError) as error:
        line = error.GetLine() if isinstance(error, text_format.ParseError) else None
        cause = re.sub(r"^\d+:\d+ : ('.*?': )?|caffe\.|\.Value|\.$", "", str(error))[:200]
        return [*faults, (block.line + (line or 1) - 1, f"has an invalid setting: {cause}")], False
    return faults, True


def _unknown_fields(
    entries: list[Field], descriptor: Message, prefix: str
) -> Iterator[tuple[Field, str | None]]:
    """The fields that the schema lacks, each with a complaint unless it is harmless."""
    known = descriptor.fields_by_name
    for entry in entries:
        if entry.name in known:
            if inner := known[entry.name].message_type:
                for block in entry.blocks:
                    yield from _unknown_fields(block.fields, inner, f"{prefix}{entry.name}.")
        elif _HARMLESS.fullmatch(f"{descriptor.name}.{entry.name}"):
            yield entry, None
        else:
            name = entry.name[:80]
            close = get_close_matches(name, list(known), n=1, cutoff=0.85)
            advice = f"Did you mean '{close[0]}'?" if close else "Remove it if it changes nothing."
            yield entry, f"has the unknown setting '{prefix}{name}'. {advice}"
