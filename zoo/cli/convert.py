"""`zoo convert` and `zoo export`: models in from Caffe and ONNX, and out to ONNX."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import options, pixels

if TYPE_CHECKING:
    from zoo.convert.summary import Summary

app = typer.Typer(help="Convert a Caffe or ONNX model.", no_args_is_help=True)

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
    mean: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|B,G,R",
            help="What to subtract from pixels of 0 to 255: numbers or an image.",
        ),
    ] = None,
    scale: Annotated[
        float | None, typer.Option(metavar="X", help="What to multiply pixels by, after the mean.")
    ] = None,
    rgb: Annotated[
        bool, typer.Option("--rgb/--bgr", help="The order of the net's channels, and of --mean.")
    ] = False,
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
    mean: pixels.Mean = None,
    std: pixels.Std = None,
    white: pixels.White = None,
    bgr: pixels.Bgr = None,
    labels: Labels = None,
    check: Check = None,
    as_json: options.AsJson = False,
) -> None:
    """Convert an ONNX model to a zoo model."""
    from zoo.convert.commands import convert_onnx
    from zoo.inference.predictor import load

    preprocessing = None
    if changes := pixels.changes(mean, std, white, bgr):
        predictor = load(source, device="cpu", eager=True)
        predictor.override_preprocessing(**changes)
        preprocessing = predictor.preprocessing
    _report(convert_onnx(source, out, check, preprocessing, labels), as_json)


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
