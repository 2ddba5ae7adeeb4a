"""`zoo sample`."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import options
from zoo.errors import ZooError

MAX_IMAGES = 10_000
OPTIONS = {
    "language": ("prompt", "length", "temperature", "top_k", "seed"),
    "rbm": ("count", "steps", "out", "seed"),
    "gan": ("count", "out", "seed"),
}


def sample(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run folder or a weights file.")],
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="Text: how it starts.")] = None,
    length: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Text: characters to add. Default: 500."),
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(metavar="X", min=0, help="Text: lower is more cautious. Default: 0.8."),
    ] = None,
    top_k: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Text: draw from the N likeliest.")
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MAX_IMAGES, help="Images: how many. Default: 64."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="RBM: Gibbs steps. Default: 2000.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE", help="Images: the PNG. Default: a new samples-N.png."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The same seed gives the same sample.")
    ] = None,
    device: options.DeviceOption = options.Device.AUTO,
    trust_code: options.TrustCode = False,
) -> None:
    """Write text with a char-rnn, or draw images with an RBM or a GAN."""
    from zoo.inference import open_model
    from zoo.training.runtime import choose_device

    saved = open_model(model)
    task = saved.recipe.task.name
    if task not in OPTIONS:
        raise ZooError(
            f"{model} was trained for the task {task}, and cannot make samples. "
            "`zoo sample` takes a char-rnn, an RBM or a GAN; try `zoo predict`."
        )
    asked: dict[str, Any] = {"prompt": prompt, "length": length, "temperature": temperature}
    asked |= {"top_k": top_k, "count": count, "steps": steps, "out": out, "seed": seed}
    given = {name: value for name, value in asked.items() if value is not None}
    if spare := [name for name in given if name not in OPTIONS[task]]:
        flags = [f"--{name.replace('_', '-')}" for name in (spare[0], *OPTIONS[task])]
        raise ZooError(f"{flags[0]} does not apply to {model}. It takes {', '.join(flags[1:])}.")
    code = saved.find_code(trusted=trust_code)
    module = saved.build(code).to(choose_device(device.value))
    if task == "language":
        _write_text(module, saved.weights.header.vocabulary, given)
    else:
        _draw_images(module, given.pop("out", None), given)


def _write_text(model: Any, vocabulary: Sequence[str], settings: dict[str, Any]) -> None:
    from zoo.inference.sample import sample_text

    characters = sample_text(model, vocabulary, **settings)
    print(settings.get("prompt", ""), end="", flush=True)
    for character in characters:
        print(character, end="", flush=True)
    print()


def _draw_images(model: Any, out: Path | None, settings: dict[str, Any]) -> None:
    from zoo.inference.sample import sample_images
    from zoo.inference.sheet import save_sheet

    if out is None:
        names = (Path(f"samples-{number}.png") for number in itertools.count(1))
        out = next(name for name in names if not os.path.lexists(name))
    elif out.suffix.lower() != ".png":
        raise ZooError(f"The picture is a PNG, so {out} should end in .png.")
    images = sample_images(model, **settings)
    save_sheet(out, images)
    print(f"Drew {len(images):,} samples in {out}")
