"""Between a trainer and a weights file. Every worker takes part; the first gets the result."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zoo import engine
from zoo.engine import Tensor, distributed
from zoo.errors import ZooError
from zoo.training.trainer import Trainer
from zoo.training.update import Update
from zoo.weights import Arrays, Header, Sums, TrainingState, Weights, load_into, to_arrays

RANDOM = "random"
UNAVERAGED = "unaveraged/"
CARRIED = "carried/"
STRATEGY = "strategy/"


def current_weights(trainer: Trainer) -> Weights:
    """The model as it is now, which should be as `trainer.published()`."""
    task = trainer.task
    header = Header(
        **dict(task.inputs),
        recipe=task.recipe.as_dict(),
        code_sha256=trainer.code.sha256 if trainer.code else None,
        data_fingerprint=task.data.fingerprint,
        held_out_keys=getattr(task.data, "held_out_keys", None),
        step=trainer.step,
    )
    return Weights(header, to_arrays(task.model.state_dict()), graph=trainer.graph)


def make_checkpoint(trainer: Trainer) -> Weights:
    """The weights, and everything else that the next step depends on."""
    task = trainer.task
    with trainer.published():
        weights = current_weights(trainer)
    arrays = weights.training
    if task.average:
        with trainer.consensus():
            arrays |= _prefixed(UNAVERAGED, task.average.live)
    arrays |= to_arrays({RANDOM: engine.get_rng_state()}) | _gather_carried(trainer)
    names: dict[engine.Tensor, str] = {param: name for name, param in task.model.named_parameters()}
    for name, update in trainer.updates.items():
        # First, because it gathers the optimizer's state, where workers hold parts of that.
        arrays |= _prefixed(f"{STRATEGY}{name}/", update.strategy.state_dict())
        for parameter in update.optimizer.parameters():
            state = update.optimizer.state.get(parameter, {})
            arrays |= _prefixed(f"{name}/{names[parameter]}/", state)
    own = {"metrics": trainer.stage.tally.read(), "rows": trainer.rows_summed}
    weights.header.training = TrainingState(
        data_fingerprint=task.data.fingerprint,
        environment=trainer.environment,
        loss_scalers={name: u.scaler.state_dict() for name, u in trainer.updates.items()},
        sums=[Sums(**sums) for sums in distributed.all_gather_object(own)],
        best_score=trainer.best_score,
        validations_since_best=trainer.validations_since_best,
        bytes_sent=trainer.bytes_sent,
    )
    return weights


def restore(trainer: Trainer, checkpoint: Weights, state: TrainingState, path: Path) -> None:
    task, arrays = trainer.task, checkpoint.training
    load_into(task.model, checkpoint.model, path)
    trainer.step = checkpoint.header.step
    try:
        engine.set_rng_state(engine.from_numpy(arrays[RANDOM]))
        if task.average:
            for name, live in task.average.live.items():
                task.average.tensors[name].copy_(live)
                live.copy_(engine.from_numpy(arrays[UNAVERAGED + name]))
        for name, tensor in task.carried.items():
            rows = task.division.rows(task.recipe.batch_size)
            tensor.copy_(engine.from_numpy(arrays[CARRIED + name][rows]))
        for name, update in trainer.updates.items():
            _restore_optimizer(update, task.model, _under(f"{name}/", arrays))
            update.scaler.load_state_dict(state.loss_scalers[name])
            update.strategy.load_state_dict(_under(f"{STRATEGY}{name}/", arrays))
    except engine.cuda.CudaError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ZooError(
            f"{path} has damaged training state ({error}). "
            "To start a new run from its weights, use --init."
        ) from error
    sums = _own_sums(state.sums)
    trainer.stage.tally.reset(sums.metrics)
    trainer.rows_summed, trainer.bytes_sent = sums.rows, state.bytes_sent
    trainer.best_score = state.best_score
    trainer.validations_since_best = state.validations_since_best


def _restore_optimizer(update: Update, model: engine.nn.Module, saved: dict[str, Tensor]) -> None:
    optimizer, parameters = update.optimizer, dict(model.named_parameters())
    position = {parameter: index for index, parameter in enumerate(optimizer.parameters())}
    moments: defaultdict[int, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in saved.items():
        parameter, _, key = name.rpartition("/")
        moments[position[parameters[parameter]]][key] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


def _own_sums(saved: list[Sums]) -> Sums:
    """This worker's own, or for another number of workers, all of them on the first."""
    rank = distributed.get_rank()
    if len(saved) == distributed.get_world_size():
        return saved[rank]
    totals: Counter[str] = Counter()
    for sums in saved:
        totals.update(sums.metrics)
    if rank > 0:
        return Sums(metrics=dict.fromkeys(totals, 0.0))
    return Sums(metrics=dict(totals), rows=sum(sums.rows for sums in saved))


def _gather_carried(trainer: Trainer) -> Arrays:
    """With a row for each row of the whole batch, so that any number of workers can resume."""
    task = trainer.task
    if not task.carried:
        return {}
    own = {"": engine.from_numpy(task.division.rows(task.recipe.batch_size)), **task.carried}
    gathered = to_arrays(distributed.gather_state(own))
    if not gathered:
        return {}
    ranks = range(distributed.get_world_size())
    joined = {n: np.concatenate([gathered[f"rank{rank}/{n}"] for rank in ranks]) for n in own}
    order = np.argsort(joined.pop(""))
    return {CARRIED + name: array[order] for name, array in joined.items()}


def _prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Arrays:
    return to_arrays({prefix + name: tensor for name, tensor in tensors.items()})


def _under(prefix: str, arrays: Arrays) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): engine.from_numpy(array)
        for name, array in arrays.items()
        if name.startswith(prefix)
    }
