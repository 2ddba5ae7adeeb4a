"""An RBM of images: contrastive divergence, and the likelihood of the held-out images."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from zoo import engine
from zoo.datasets import Loader
from zoo.datasets.messages import note
from zoo.engine import Tensor
from zoo.inference.sheet import save_sheet
from zoo.models.rbm import RBM
from zoo.recipes import schema
from zoo.training.annealing import estimate_log_partition
from zoo.training.contrastive import contrastive_divergence
from zoo.training.phase import Phase
from zoo.training.tasks.generative import GenerativeTask
from zoo.training.update import Metrics, Update

HELD_OUT_BATCH = 500
FILTERS_SHOWN = 400
FEWEST_EFFECTIVE_CHAINS = 5


class RBMTask(GenerativeTask):
    class Settings(schema.Section):
        k: Annotated[schema.Count, Field(le=1000)] = 1
        """Gibbs steps for each update."""
        persistent: bool = False
        """The chains go on from the last update, and do not start at the data."""
        ais_chains: Annotated[schema.Count, Field(ge=2, le=100_000)] = 100
        """Chains with which `zoo eval` estimates the likelihood."""
        ais_temperatures: Annotated[schema.Count, Field(le=10**6)] = 20_000
        """The steps of each of those chains."""

    model: RBM
    model_kind = RBM
    loss_meaning = "the reconstruction's squared error, summed over an image"
    best = None  # A machine that reconstructs better is often a worse model.

    def phases(self) -> list[Phase]:
        if self.settings.persistent:
            rows, hidden = len(self.division.rows(self.recipe.batch_size)), self.model.hidden_bias
            self.carried["chains"] = engine.zeros(rows, len(hidden), device=hidden.device)
        update = self.update()
        step = partial(self._step, update)
        return [Phase("", self.training_batches(), step, self.recipe.epochs, {"optimizer": update})]

    def _step(self, update: Update, images: Tensor, _labels: Tensor) -> Metrics:
        # An epoch's last batch may have fewer rows than there are chains, or one more.
        chains = [tensor[: len(images)] for tensor in self.carried.values()]
        images = images[: len(chains[0])] if chains else images
        return {"loss": update(self._contrast, images, *chains)["error"]}

    def _contrast(self, images: Tensor, chains: Tensor | None = None) -> Metrics:
        data = self.model.observe(images)
        loss, error = contrastive_divergence(self.model, data, self.settings.k, chains)
        return {"loss": loss, "error": error}

    def validate(self, phase: Phase | None) -> dict[str, float]:
        return {"loss": float(self._measure_held_out()["error"].mean(dtype=np.float64))}

    def _measure_held_out(self) -> Mapping[str, Any]:
        engine.manual_seed(0)
        return self.measure(self._judge, self.held_out_batches())

    @cached_property
    def _held_out(self) -> Loader:
        """Every worker takes every image, so that all runs see the same binarisation."""
        return self.loader(self.data.test, HELD_OUT_BATCH)

    def _judge(self, images: Tensor, _labels: Tensor) -> Metrics:
        rbm, visible = self.model, self.model.observe(images)
        with engine.autocast(self.runtime.device, enabled=False):  # As the partition function is.
            error = (rbm(visible) - visible).square().sum(1)
            return {"error": error, "free_energy": rbm.free_energy(visible)}

    def report(self, picture: Path | None) -> dict[str, Any]:
        rbm, settings = self.model, self.settings
        held_out = self._measure_held_out()
        error, energies = held_out["error"], held_out["free_energy"].astype(np.float64)
        note(
            f"Annealing {settings.ais_chains:,} chains through {settings.ais_temperatures:,} "
            "temperatures (task.ais_chains, task.ais_temperatures)..."
        )
        engine.manual_seed(self.recipe.seed)
        split = self.data.train if len(self.data.train) else self.data.test
        base = rbm.independent_bias(self.some_images(split))
        estimate = estimate_log_partition(
            rbm, base, settings.ais_chains, settings.ais_temperatures, self.runtime.compile
        )
        per_pixel_unit = len(base) * math.log(rbm.pixel_unit)  # A density of pixels, not of units.
        return {
            "loss": float(error.mean(dtype=np.float64)),
            "log_likelihood": -float(energies.mean()) - estimate.log_partition - per_pixel_unit,
            "log_likelihood_spread": estimate.error,
            "log_partition": estimate.log_partition,
            "effective_chains": estimate.effective_chains,
            "samples": len(energies),
        }

    def report_lines(self, report: Mapping[str, Any]) -> list[tuple[str, str]]:
        likelihood = f"{report['log_likelihood']:.2f} +/- {report['log_likelihood_spread']:.2f}"
        chains = f"{report['effective_chains']:.1f} of {self.settings.ais_chains:,}"
        if report["effective_chains"] < FEWEST_EFFECTIVE_CHAINS:
            chains += ". With so few, the likelihood may be too high: raise task.ais_temperatures."
        return [
            ("Reconstruction error", f"{report['loss']:.4f}"),
            ("Log-likelihood", f"{likelihood} nats an image (standard error of the annealing)"),
            ("Log partition function", f"{report['log_partition']:.2f}"),
            ("Effective chains", chains),
        ]

    def draw(self, folder: Path) -> None:
        """Grey is a weight of 0, and each filter has its own scale."""
        weights = self.model.weight.detach().cpu().numpy()[:FILTERS_SHOWN]
        shades = 0.5 + weights / (2 * np.abs(weights).max(axis=1, keepdims=True) + 1e-12)
        save_sheet(folder / "filters.png", shades.reshape(-1, *self.model.image_shape))
