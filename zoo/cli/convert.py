"""`zoo convert` and `zoo export`: models in from Caffe and ONNX, and out to ONNX."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import options

if TYPE_CHECKING:
    from zoo.convert.summary import Summary

app = typer.Typer(help="Convert a Caffe or ONNX model.", no_args_is_help=True)

Mean = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|B,G,R", help="What to subtract from pixels of 0 to 255: numbers or an image."
    ),
]
Scale = Annotated[
    float | None, typer.Option(metavar="X", help="What to multiply pixels by, after the mean.")
]
Rgb = Annotated[bool, typer.Option("--rgb", help="The channels and --mean are R,G,B, not B,G,R.")]
Labels = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Class names, one a line, or an SSD label map.")
]
Check = Annotated[
    tuple[Path, Path] | None,
    typer.Option(
        metavar="IN.npy OUT.npy",
        help="Write nothing unless IN gives OUT. Several inputs or outputs go in a .npz.",
    ),
]


@app.command()
def caffe(
    prototxt: Annotated[Path, typer.Argument(metavar="NET.prototxt")],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="OUT.onnx or OUT.safetensors.")
    ],
    caffemodel: Annotated[
        Path | None,
        typer.Argument(metavar="[WEIGHTS.caffemodel]", help="Without it, the net is untrained."),
    ] = None,
    input_shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]N,C,H,W", help="Supply or change an input's size. Repeatable."
        ),
    ] = None,
    stage: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Make a stage active. Repeatable.")
    ] = None,
    level: Annotated[int | None, typer.Option(metavar="N", help="The level, for rules.")] = None,
    mean: Mean = None,
    scale: Scale = None,
    rgb: Rgb = False,
    labels: Labels = None,
    check: Check = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="For random fillers.")] = 0,
    as_json: options.AsJson = False,
) -> None:
    """Convert a Caffe net to ONNX or to a zoo model. It needs no Caffe."""
    from zoo.convert.commands import convert_caffe, parse_shapes

    summary = convert_caffe(
        prototxt,
        caffemodel,
        out,
        check,
        input_shapes=parse_shapes(input_shape or ()),
        stages=stage or (),
        level=level,
        mean=mean,
        scale=scale,
        rgb=rgb,
        labels=labels or (),
        seed=seed,
    )
    _report(summary, as_json)


@app.command()
def onnx(
    source: Annotated[Path, typer.Argument(metavar="IN.onnx")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT.safetensors")],
    mean: Mean = None,
    scale: Scale = None,
    rgb: Rgb = False,
    labels: Labels = None,
    check: Check = None,
    as_json: options.AsJson = False,
) -> None:
    """Convert an ONNX model to a zoo model."""
    from zoo.convert.caffe.preprocessing import Pixels
    from zoo.convert.commands import convert_onnx

    _report(convert_onnx(source, out, check, Pixels(mean, scale, rgb), labels), as_json)


def export(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A run folder, a weights file, an .onnx file or a pretrained name.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT.onnx")],
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as ONNX, with a free batch size."""
    from zoo.inference.exporting import export_model

    with options.only_json(as_json):
        summary = export_model(model, out, trusted=trust_code)
    _report(summary, as_json)


def _report(summary: "Summary", as_json: bool) -> None:
    if as_json:
        options.print_json(vars(summary))
    else:
        print(summary)
