"""New text and images, from the models that can make them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from zoo import engine
from zoo.datasets.text import encode_characters, tidy
from zoo.engine import Tensor
from zoo.errors import ZooError
from zoo.models.char_rnn import CharRNN
from zoo.models.gan import GAN
from zoo.models.modes import evaluating
from zoo.models.rbm import RBM

GIBBS_STEPS = 2000
GENERATOR_BATCH = 256


def sample_text(
    model: CharRNN,
    vocabulary: Sequence[str],
    prompt: str = "",
    length: int = 500,
    *,
    temperature: float = 0.8,
    top_k: int | None = None,
    seed: int | None = None,
) -> Iterator[str]:
    """The `length` characters that follow the prompt, each as soon as it is drawn.

    A temperature of 0 always takes the likeliest. Without a prompt, the text starts a new line.
    """
    if not 0 <= temperature < math.inf:
        raise ZooError(f"The temperature must be a finite number from 0 up, not {temperature}.")
    start = tidy(prompt) or ("\n" if "\n" in vocabulary else vocabulary[0])
    tokens = encode_characters(start, vocabulary, "The prompt").tolist()
    random = np.random.default_rng(seed)
    state = model.eval().initial_state(1)

    @engine.compile
    def advance(token: Tensor) -> Tensor:
        with engine.no_grad():
            logits, after = model(token, state)
            for part, value in zip(state, after, strict=True):
                part.copy_(value)
        return logits.flatten()  # type: ignore[no-any-return]

    # Apart, so that a bad prompt raises before any character is asked for.
    def characters() -> Iterator[str]:
        unread = tokens
        for _ in range(length):
            for token in unread:
                logits = advance(engine.from_numpy(np.array([[token]])).to(state[0].device))
            unread = [choose(logits.cpu().numpy(), temperature, top_k, random)]
            yield vocabulary[unread[0]]

    return characters()


def choose(
    logits: NDArray[np.float32], temperature: float, top_k: int | None, random: np.random.Generator
) -> int:
    """Draw from softmax(logits / temperature), kept to the `top_k` likeliest."""
    if not np.isfinite(logits).all():
        raise ZooError("The model gives NaN or infinite scores. Use other weights.")
    allowed = np.argsort(-logits, kind="stable")[:top_k]
    # Gumbel's trick, multiplied through by the temperature, so that 0 needs no special case.
    noisy = logits[allowed] + temperature * random.gumbel(size=len(allowed))
    return int(allowed[noisy.argmax()])


def sample_images(
    model: RBM | GAN, count: int = 64, *, steps: int = GIBBS_STEPS, seed: int | None = None
) -> NDArray[np.float32]:
    """Images (N, C, H, W) with pixels from 0 to 1. `steps` is for an RBM."""
    if seed is not None:
        engine.manual_seed(seed)
    images = sample_rbm(model, count, steps) if isinstance(model, RBM) else sample_gan(model, count)
    if not np.isfinite(images).all():
        raise ZooError("The model gives NaN or infinite pixels. Use other weights.")
    return images


def sample_rbm(rbm: RBM, count: int, steps: int) -> NDArray[np.float32]:
    """The pixels' means at the end of `count` Gibbs chains.

    A trained RBM mixes slowly, and a chain that starts from noise stays in the first mode that it
    meets, mostly a poor one. So the weights are turned up from 0 over the first half of the steps.
    """
    visible = engine.zeros(count, len(rbm.visible_bias), device=rbm.weight.device)
    done = engine.zeros((), device=visible.device)

    @engine.compile
    def step() -> None:
        strength = (done.add_(1) * (2 / steps)).clamp(max=1)
        hidden = rbm.hidden.draw(strength * rbm.hidden_drive(visible))
        visible.copy_(rbm.visible.draw(rbm.visible_drive(strength * hidden)))

    with engine.no_grad():
        for _ in range(steps):
            step()
        return rbm.as_images(rbm(visible)).cpu().numpy()


def sample_gan(gan: GAN, count: int) -> NDArray[np.float32]:
    with evaluating(gan):
        sizes = (min(GENERATOR_BATCH, count - done) for done in range(0, count, GENERATOR_BATCH))
        return np.concatenate([gan.generate(size).cpu().numpy() for size in sizes])
