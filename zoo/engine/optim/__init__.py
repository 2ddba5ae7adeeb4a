"""Optimizers and learning-rate schedules, under PyTorch's names."""

from zoo.engine.optim import lr_scheduler
from zoo.engine.optim.algorithms import SGD, Adagrad, Adam, AdamW, RMSprop
from zoo.engine.optim.muon import Muon
from zoo.engine.optim.optimizer import Optimizer

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Muon", "Optimizer", "RMSprop", "lr_scheduler"]
