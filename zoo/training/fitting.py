"""What to tell someone whose batch does not fit on the GPU."""

import gc

from zoo import engine
from zoo.engine import distributed
from zoo.errors import ZooError
from zoo.training.phase import Batch
from zoo.training.trainer import Trainer

# Libraries' workspaces and the loader's buffers come on top of what was asked for.
MARGIN = 0.9


def describe(error: engine.cuda.OutOfMemoryError) -> str:
    return f"The GPU is out of memory: {error.needed:,} bytes are needed, {error.free:,} are free."


def smaller_batch(size: int, error: engine.cuda.OutOfMemoryError) -> int:
    """A power of two, or 0, for which what was refused should fit, if it grows with the batch."""
    most = min(size - 1, int(size * MARGIN * error.free / max(error.needed, 1)))
    return 1 << most.bit_length() >> 1


def explain_memory(error: engine.cuda.OutOfMemoryError, trainer: Trainer, batch: Batch) -> ZooError:
    """Tries smaller batches where it can, which spoils the weights: the run must end."""
    task, workers = trainer.task, distributed.get_world_size()
    whole, parts = task.recipe.batch_size, task.division.parts
    size = smaller_batch(task.held_out_batch_size, error)
    # Other workers would wait for a trial's gradients, and carried state has the batch's size.
    if tried := workers == 1 and not task.carried:
        size = _first_to_fit(trainer, batch, max(size, 1))
    if not size:
        return ZooError(
            f"{describe(error)}\nNo batch size fits. Use a smaller model, or another GPU."
        )
    verdict = "fits" if tried else "should fit"
    return ZooError(
        f"{describe(error)}\n--batch-size {size * parts} {verdict}. To keep the batch of {whole} "
        f"and run it in parts, add accumulate={-(-whole // size)} instead."
    )


def _first_to_fit(trainer: Trainer, batch: Batch, size: int) -> int:
    stage, division = trainer.stage_of(trainer.step + 1), trainer.task.division
    rows = batch[0].shape[0]
    while size:
        gc.collect()  # The last attempt's buffers may be held by its traceback.
        trial = min(rows, size * division.parts)
        try:
            stage.run(trial, *(t[:trial] if t.shape[:1] == (rows,) else t for t in batch))
            engine.cuda.synchronize()
        except engine.cuda.OutOfMemoryError:
            size //= 2
        except ValueError:  # Too few rows for batch-norm.
            return 0
        else:
            break
    return size
