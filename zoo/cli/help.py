"""Help pages: plain names for the arguments, and examples for each command."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

# The tests run every one of these.
EXAMPLES = {
    "zoo": (
        "zoo train resnet --data digits     # a first run, with no download",
        "zoo train finetune --data photos   # a folder of images for each class",
        "zoo predict resnet50 photo.jpg",
        "zoo train --help",
    ),
    "zoo train": (
        "zoo train resnet --data digits     # no download",
        "zoo train resnet model.depth=32 --epochs 100",
        "zoo train finetune --data photos   # a folder of images for each class",
        "zoo train --resume runs/resnet-1",
    ),
    "zoo eval": (
        "zoo eval runs/resnet-1",
        "zoo eval runs/finetune-1 --data more-photos --plot confusion.png",
    ),
    "zoo predict": (
        "zoo predict resnet50 photo.jpg",
        "zoo predict runs/finetune-1 more-photos -o predictions.csv",
    ),
    "zoo sample": (
        'zoo sample runs/char-rnn-1 --prompt "ROMEO:" --length 200',
        "zoo sample runs/gan-1 --count 16 -o digits.png",
    ),
    "zoo compare": (
        "zoo compare runs/resnet-1 runs/resnet-2",
        "zoo compare old.json new.json --tolerance 10%",
    ),
    "zoo list": ("zoo list",),
    "zoo show": ("zoo show resnet model.depth=32 --data digits",),
    "zoo new": ("zoo new mynet", "zoo train mynet.yaml"),
    "zoo export": ("zoo export runs/resnet-1 -o resnet.onnx",),
    "zoo convert": ("zoo convert caffe net.prototxt net.caffemodel -o net.onnx",),
    "zoo convert caffe": (
        "zoo convert caffe net.prototxt net.caffemodel -o net.onnx --mean 104,117,123",
    ),
    "zoo convert onnx": ("zoo convert onnx model.onnx -o model.safetensors --mean 0.5 --std 0.5",),
    "zoo data": ("zoo data list",),
    "zoo data list": ("zoo data list",),
    "zoo data get": ("zoo data get cifar10",),
    "zoo data import": ("zoo data import cifar10 cifar-10-binary.tar.gz",),
    "zoo data pack": ("zoo data pack photos --size 160",),
    "zoo data bench": ("zoo data bench photos --size 128",),
    "zoo bench": (
        "zoo bench resnet20 --against torch   # needs PyTorch",
        "zoo bench resnet20 --workers 2       # needs the mpi extra",
        "zoo bench model.onnx --against onnxruntime",
        "zoo bench rbm --out report.json",
    ),
    "zoo profile": ("zoo profile resnet --batch-size 64",),
    "zoo doctor": ("zoo doctor",),
}


def usage(command: Any) -> list[str]:
    return [_argument_name(p) for p in command.params if p.param_type_name == "argument"]


def describe(command: Any, context: Any, kind: str) -> list[tuple[str, str]]:
    """The name and meaning of each argument or option, without Typer's types and ranges."""
    rows = []
    for parameter in command.get_params(context):
        if parameter.param_type_name != kind:
            continue
        if kind == "argument":
            rows.append((parameter.metavar, parameter.help))
            continue
        name = re.sub(r" [<\[](.*)[>\]]$", r" \1", parameter.get_help_record(context)[0])
        has_default = not parameter.is_flag and parameter.default is not None
        default = getattr(parameter.default, "value", parameter.default)
        note = " Required." if parameter.required else f" Default: {default}." * has_default
        rows.append((name, parameter.help + note))
    return rows


def _argument_name(argument: Any) -> str:
    name = argument.metavar + "..." * (argument.nargs != 1)
    return str(name if argument.required else f"[{name}]")


class _WithExamples:
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        examples = EXAMPLES[ctx.command_path]
        with formatter.section("Examples" if len(examples) > 1 else "Example"):
            formatter.write("".join(f"  {example}\n" for example in examples))


class Group(_WithExamples, TyperGroup):
    pass


class Command(_WithExamples, TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*usage(self), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for kind in ("argument", "option"):
            if rows := describe(self, ctx, kind):
                with formatter.section(f"{kind.title()}s"):
                    formatter.write_dl(rows, col_max=22)
