"""A model that, run eagerly, has an accident at the step that the environment names."""

import os
import signal

from zoo.engine import distributed as dist
from zoo.engine import nn


def wait_for_a_signal():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    os.write(1, b"paused\n")
    os.read(reader, 1)


class Net(nn.Module):
    def __init__(self, classes):
        super().__init__()
        layers = [nn.Flatten(), nn.Linear(64, 256), nn.BatchNorm1d(256), nn.Tanh(), nn.Dropout(0.2)]
        self.layers = nn.Sequential(*layers, nn.Linear(256, classes))
        self.steps = []

    def forward(self, images):
        accident, _, step = os.environ.get("ACCIDENT", "").partition("@")
        if self.training and dist.get_rank() == 1:
            self.steps.append(None)
            if step == str(len(self.steps)) and accident == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if step == str(len(self.steps)) and accident == "pause":
                wait_for_a_signal()
        return self.layers(images)
