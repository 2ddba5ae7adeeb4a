"""The options that say how an image becomes a model's input."""

from typing import Annotated, Any

import typer

from zoo.errors import ZooError

White = Annotated[
    float | None, typer.Option(metavar="X", help="Pixels run from 0 to this: 1, or 255 in Caffe.")
]
Mean = Annotated[
    str | None,
    typer.Option(metavar="X,Y,Z", help="Subtract this from them, in the model's order of colours."),
]
Std = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Then divide by this.")]
Scale = Annotated[
    float | None, typer.Option(metavar="X", help="Or multiply by this, as Caffe does.")
]
Bgr = Annotated[
    bool | None,
    typer.Option("--bgr/--rgb", help="The model takes blue first, as in Caffe, or red first."),
]


def changes(
    white: float | None, mean: str | None, std: str | None, scale: float | None, bgr: bool | None
) -> dict[str, Any]:
    """The fields of `Preprocessing` that the options set."""
    if scale is not None and (std is not None or scale <= 0):
        raise ZooError("--scale X means --std 1/X. Give one of the two, above 0.")
    fields = {
        "scale": white,
        "mean": numbers("--mean", mean),
        "std": (1 / scale,) if scale else numbers("--std", std),
        "order": None if bgr is None else "bgr" if bgr else "rgb",
    }
    return {name: value for name, value in fields.items() if value is not None}


def numbers(option: str, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise ZooError(f"{option} takes numbers such as 0.5,0.5,0.5, not '{text}'.") from None
