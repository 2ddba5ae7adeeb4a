"""`zoo eval`."""

from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import options


def eval_(
    model: options.Model,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="Changes to the settings of the model's task."),
    ] = None,
    data: options.Data = None,
    batch_size: options.BatchSize = None,
    precision: options.PrecisionOption = None,
    device: options.DeviceOption = options.Device.AUTO,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the confusion matrix here: PNG, SVG or PDF."),
    ] = None,
    eager: options.Eager = False,
    trust_code: options.TrustCode = False,
    as_json: options.AsJson = False,
) -> None:
    """Score a trained model on held-out data."""
    from zoo.inference import open_model
    from zoo.training.evaluate import evaluate
    from zoo.training.runtime import choose_device

    with options.only_json(as_json):
        result = evaluate(
            open_model(model),
            options.changes(overrides, data=data, batch_size=batch_size, precision=precision),
            picture=plot,
            device=choose_device(device.value),
            eager=eager,
            trust_code=trust_code,
        )
    if as_json:
        options.print_json(result.report)
        return
    width = max(len(label) for label, _ in result.lines)
    for label, value in result.lines:
        print(f"{label:{width}}  {value}" if label else f"\n{value}")
