"""Each task's losses and forward pass, in code that runs on `zoo.engine` and on `torch` alike."""

from collections.abc import Callable
from typing import Any

Loss = Callable[..., Any]


def objectives(task: str, model: Any, forward: Any, library: Any) -> list[tuple[Any, Loss]]:
    """The updates of one step: the part of the model that each changes, and its loss.

    `forward` is the model, or a wrapper of it. These follow `zoo.training.tasks`.
    """
    functional = library.nn.functional
    fakes = []

    def classify(*batch: Any) -> Any:
        output = forward(*batch[:-1])
        logits, *auxiliary = output if isinstance(output, tuple) else (output,)
        loss = functional.cross_entropy(logits, batch[-1])
        for scores in auxiliary:
            weight = getattr(model, "auxiliary_weight", 1.0)
            loss = loss + weight * functional.cross_entropy(scores, batch[-1])
        return loss

    def continue_text(tokens: Any, targets: Any) -> Any:
        logits, _ = forward(tokens, model.initial_state(len(tokens)))
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    def reconstruct(images: Any) -> Any:
        logits = model.decode(model.encode(images))
        return (functional.softplus(logits) - images * logits).sum() / len(images)

    def fool(images: Any) -> Any:
        fakes.append(model.generate(len(images)))
        return functional.softplus(-model(fakes[-1])).mean()

    def discriminate(images: Any) -> Any:
        real, fake = model(images), model(fakes.pop().detach())
        return (functional.softplus(-real) + functional.softplus(fake)).mean()

    if task == "gan":
        return [(model.generator, fool), (model.discriminator, discriminate)]
    others: dict[str, Loss] = {"language": continue_text, "autoencoder": reconstruct}
    return [(model, others.get(task, classify))]


def deployed(task: str, model: Any, library: Any) -> Any:
    """The module that inference runs, in eval mode: tensors in and out."""

    class FromTheStart(library.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: Any) -> Any:
            return self.model(tokens, self.model.initial_state(tokens.shape[0]))[0]

    if task == "language":
        return FromTheStart().eval()
    return (model.generator if task == "gan" else model).eval()
