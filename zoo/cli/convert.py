"""`zoo convert` and `zoo export`: models in from Caffe and ONNX, and out to ONNX."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import options, pixels

if TYPE_CHECKING:
    from zoo.convert.summary import Summary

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


def caffe(
    prototxt: Annotated[Path, typer.Argument(metavar="PROTOTXT", help="The net's definition.")],
    out: Annotated[
        Path,
        typer.Option(
            "--out", "-o", metavar="FILE", help="The .onnx or .safetensors file to write."
        ),
    ],
    caffemodel: Annotated[
        Path | None,
        typer.Argument(
            metavar="CAFFEMODEL", help="Its weights. Without them, the net is untrained."
        ),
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
    level: Annotated[
        int | None, typer.Option(metavar="N", help="The level that include and exclude rules see.")
    ] = None,
    white: pixels.White = None,
    mean: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y,Z|FILE",
            help="Subtract this from them, in the net's order of colours, or a mean image.",
        ),
    ] = None,
    std: pixels.Std = None,
    scale: pixels.Scale = None,
    bgr: pixels.Bgr = None,
    labels: Labels = None,
    check: Check = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds random fillers.")] = 0,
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
        std=pixels.numbers("--std", std),
        white=white,
        rgb=bgr is False,
        labels=labels or (),
        seed=seed,
    )
    _report(summary, as_json)


def onnx(
    source: Annotated[Path, typer.Argument(metavar="ONNX", help="The model's .onnx file.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The .safetensors file to write.")
    ],
    white: pixels.White = None,
    mean: pixels.Mean = None,
    std: pixels.Std = None,
    scale: pixels.Scale = None,
    bgr: pixels.Bgr = None,
    labels: Labels = None,
    check: Check = None,
    as_json: options.AsJson = False,
) -> None:
    """Convert an ONNX model to a zoo model."""
    from zoo.convert.commands import convert_onnx
    from zoo.inference.predictor import load

    preprocessing = None
    if changes := pixels.changes(white, mean, std, scale, bgr):
        predictor = load(source, device="cpu", eager=True)
        predictor.override_preprocessing(**changes)
        preprocessing = predictor.preprocessing
    _report(convert_onnx(source, out, check, preprocessing, labels), as_json)


def export(
    model: options.Model,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="The .onnx file to write.")
    ],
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
