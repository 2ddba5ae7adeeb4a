"""Install what `make wheels` built, in each documented way, into new environments, and train there.

`make test-install` runs this. It needs a package index for the dependencies, and it compiles the
sdist and the last commit. The project's index and a rival's are served on loopback.
"""

import html
import json
import os
import re
import shlex
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen
from zipfile import ZipFile

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
DIST = ROOT / os.environ.get("ZOO_DIST", "dist")
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
VERSION = SETTINGS["tool"]["dynamic-metadata"][0]["version"]
PYTHON_TAG = f"cp{sys.version_info.major}{sys.version_info.minor}"


def built(channel):
    return next(DIST.glob(f"zoo_engine-{VERSION}+{channel}-{PYTHON_TAG}-*.whl"), None)


needs_cuda_wheel = pytest.mark.skipif(not built("cu130"), reason="`make wheels` found no nvcc")


class Environment:
    """A new virtual environment outside the checkout, and a shell in which it is active."""

    def __init__(self, folder):
        self.folder = folder
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        (folder / "venv/bin/uv").symlink_to(find_uv_bin())
        self.variables = os.environ | {
            "PATH": f"{folder / 'venv/bin'}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(folder / "venv"),
            "PYTHONPATH": "",
            "ZOO_HOME": str(folder / "cache"),
            # Builds from source: one instruction set, at paths that a compiler cache has seen.
            "CMAKE_ARGS": f"{os.environ.get('CMAKE_ARGS', '')} -DZOO_ISAS=native",
            "SKBUILD_BUILD_DIR": "build/wheel",
            "TMPDIR": str(folder),
            "CCACHE_BASEDIR": str(folder),
        }

    def attempt(self, command):
        options = {"cwd": self.folder, "env": self.variables, "capture_output": True, "text": True}
        return subprocess.run(command, shell=True, **options)

    def run(self, command):
        result = self.attempt(command)
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout

    def doctor(self):
        return json.loads(self.run("zoo doctor --json"))

    def check_training(self, version):
        assert self.doctor()["zoo"] == version
        self.run("zoo train resnet depth=8 --data digits --epochs 3 --out run")
        scores = json.loads(self.run("zoo eval run --json"))
        assert scores["accuracy"] > 0.8
        self.run("zoo export run -o net.onnx")


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path)


@contextmanager
def serving(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """Each channel's install command, as the served landing page gives it."""
    folder = tmp_path_factory.mktemp("index")
    with serving(folder) as url:
        make = ["make", "index", f"DIST={DIST}", f"INDEX={folder}", f"INDEX_URL={url}"]
        subprocess.run(make, cwd=ROOT, check=True)
        with urlopen(url) as page:
            found = re.findall(r"<pre>(.+/([\w-]+)/)</pre>", page.read().decode())
        yield {channel: html.unescape(command) for command, channel in found}


@pytest.fixture(scope="module")
def rival(tmp_path_factory):
    """The address of an index where a stranger offers version 99 under the project's name."""
    folder = tmp_path_factory.mktemp("rival")
    (folder / "zoo-engine").mkdir()
    with ZipFile(folder / "zoo-engine/zoo_engine-99-py3-none-any.whl", "w") as wheel:
        info = "zoo_engine-99.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: zoo-engine\nVersion: 99\n")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")
    with serving(folder) as url:
        yield url


def test_cpu_wheel_is_small_typed_and_portable():
    wheel = built("cpu")
    assert wheel.stat().st_size < 15e6
    assert sys.platform != "linux" or "manylinux" in wheel.name
    names = ZipFile(wheel).namelist()
    assert {"zoo/py.typed", "zoo/engine/_core.pyi", "zoo/datasets/_image.pyi"} <= set(names)
    assert libraries(wheel) == ["_core", "_image"]


@needs_cuda_wheel
def test_cuda_wheel_bundles_nothing_of_nvidias():
    assert "manylinux" in built("cu130").name
    assert libraries(built("cu130")) == ["_core", "_cuda", "_image"]


def libraries(wheel):
    names = (Path(name) for name in ZipFile(wheel).namelist())
    return sorted(name.name.partition(".")[0] for name in names if ".so" in name.suffixes)


def test_pip_installs_from_the_index_beside_a_rival(environment, commands, rival):
    environment.run(f"{commands['cpu']} --extra-index-url {rival}")
    environment.check_training(f"{VERSION}+cpu")

    # The rival is a real threat: it wins as soon as the command lacks the version.
    unpinned = commands["cpu"].replace(f"=={VERSION}+cpu", "")
    dry_run = f"{unpinned} --index-url {rival} --upgrade --dry-run"
    assert "Would install zoo-engine-99" in environment.run(dry_run)


@pytest.mark.parametrize("installer", ["", "uv "], ids=["pip", "uv"])
def test_a_rival_cannot_stand_in_for_a_missing_index(environment, commands, rival, installer):
    command = commands["cpu"].replace("/cpu/", "/moved/")
    result = environment.attempt(f"{installer}{command} --index-url {rival}")
    assert result.returncode != 0
    assert f"zoo-engine=={VERSION}+cpu" in result.stderr


def test_uv_installs_from_the_index_beside_a_rival(environment, commands, rival):
    environment.run(f"uv {commands['cpu']} --extra-index-url {rival}")
    environment.check_training(f"{VERSION}+cpu")


@needs_cuda_wheel
@pytest.mark.parametrize("installer", ["", "uv "], ids=["pip", "uv"])
def test_switching_channels(environment, commands, installer):
    environment.run(f"uv {commands['cpu']}")
    assert "cuda" not in environment.doctor()

    environment.run(installer + commands["cu130"])
    facts = environment.doctor()
    assert facts["zoo"] == f"{VERSION}+cu130"
    assert facts["cuda"], "the module loads NVIDIA's libraries, and reports their versions"

    environment.run(installer + commands["cpu"])
    facts = environment.doctor()
    assert facts["zoo"] == f"{VERSION}+cpu"
    assert "no CUDA module" in facts["why_no_gpu"]
    environment.run("rm -r venv")  # Gigabytes, and pytest keeps its last folders.


def test_sdist_installs(environment, rival):
    sdist = shlex.quote(str(DIST / f"zoo_engine-{VERSION}.tar.gz"))
    environment.run(f"pip install {sdist} --extra-index-url {rival}")
    environment.check_training(VERSION)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_git_url_installs(environment, rival):
    environment.run(f"pip install git+{ROOT.as_uri()} --extra-index-url {rival}")
    environment.check_training(VERSION)


def test_install_without_a_network(environment):
    pin = f"zoo-engine=={VERSION}+cpu"
    environment.run(f"pip download {pin} --find-links {shlex.quote(str(DIST))} --dest kit/wheels")
    environment.run(f"pip install {pin} --no-index --find-links kit/wheels --isolated")
    environment.check_training(f"{VERSION}+cpu")
