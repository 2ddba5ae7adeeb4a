"""The options that say how an image becomes a model's input."""

from typing import Annotated, Any

import typer

from zoo.errors import ZooError

Mean = Annotated[
    str | None,
    typer.Option(metavar="X,Y,Z", help="Subtract this from each pixel: R,G,B, or B,G,R if BGR."),
]
Std = Annotated[str | None, typer.Option(metavar="X,Y,Z", help="Then divide by this.")]
White = Annotated[
    float | None, typer.Option(metavar="X", help="White's value before --mean: 1 or 255.")
]
Bgr = Annotated[
    bool | None, typer.Option("--bgr/--rgb", help="Whether the model takes blue or red first.")
]


def changes(
    mean: str | None, std: str | None, white: float | None, bgr: bool | None
) -> dict[str, Any]:
    """The fields of `Preprocessing` that the options set."""
    order = None if bgr is None else "bgr" if bgr else "rgb"
    fields = {"mean": _numbers("--mean", mean), "std": _numbers("--std", std)}
    return {k: v for k, v in {**fields, "scale": white, "order": order}.items() if v is not None}


def _numbers(option: str, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise ZooError(f"{option} takes numbers such as 0.5,0.5,0.5, not '{text}'.") from None
