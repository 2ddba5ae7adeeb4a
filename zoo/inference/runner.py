"""A loaded model's forward pass, from NumPy arrays to NumPy arrays."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

from zoo import engine
from zoo.engine import Tensor, nn
from zoo.errors import ZooError
from zoo.models.heads import with_features
from zoo.own_code import OwnCode, explain_errors


class Runner:
    """Runs a plan even for one image: tracing it takes no longer than running op by op."""

    def __init__(
        self, module: nn.Module, code: OwnCode | None, name: str, device: str, *, eager: bool
    ) -> None:
        if device == "auto":
            device = "cuda" if engine.cuda.is_available() else "cpu"
        self.module = module.eval().to(device)
        self._code, self._name, self.device = code, name, device
        self._with_features: Callable[..., tuple[Any, Tensor]] | None = None
        eager = eager or bool(getattr(module, "eager_only", ()))
        self._run = self._forward if eager else engine.compile(self._forward)

    def __call__(
        self, arrays: Sequence[NDArray[Any]], *, features: bool = False
    ) -> list[NDArray[Any]]:
        """The model's outputs and then, if asked for, its head's input."""
        if features and self._with_features is None:
            self._with_features = with_features(self.module)
        try:
            with engine.no_grad(), explain_errors(self._code):
                inputs = [engine.from_numpy(array).to(self.device) for array in arrays]
                return [output.cpu().numpy() for output in self._run(inputs, features)]
        except (ValueError, TypeError, IndexError) as error:
            given = " and ".join(f"{array.dtype} {list(array.shape)}" for array in arrays)
            raise ZooError(f"{self._name} cannot run on {given}: {error}") from error

    def _forward(self, inputs: list[Tensor], features: bool) -> list[Tensor]:
        if features and self._with_features:
            output, *extra = self._with_features(*inputs)
        else:
            output, extra = self.module(*inputs), []
        outputs = [*(output if isinstance(output, tuple | list) else [output]), *extra]
        return [tensor.float() if tensor.is_floating_point() else tensor for tensor in outputs]
