"""`zoo bench` on several workers, projections, and comparing reports."""

import json
import os
import subprocess
from importlib.util import find_spec

import pytest
from PIL import Image
from rich.console import Console
from zoo_command import fail, process_arguments, report, run, succeed

from zoo import engine
from zoo.bench import ranks
from zoo.bench.projection import Link, waiting_seconds
from zoo.bench.scaling_tables import print_scaling
from zoo.engine.distributed import BucketTime
from zoo.engine.distributed.launcher import find_mpiexec

QUICK = ("--batch-size", 2, "--seconds", 0, "--precision", "fp32", "--threads", 1)
RBM_BYTES = 4 * (784 * 500 + 784 + 500)
needs_mpi = pytest.mark.skipif(not find_spec("mpi4py"), reason="needs the extra mpi")


def launched(folder, *arguments, **variables):
    command = process_arguments("bench", *arguments, *QUICK, "--json")
    done = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@needs_mpi
def test_three_workers_two_strategies_and_a_projection(tmp_path):
    options = ["--strategy", "allreduce,server-async", "--project", 16]
    options += ["--out", "a.json", "--plot", "a.png"]
    found, _ = launched(tmp_path, "rbm", "--workers", 3, *options)
    rows = found["results"]
    assert [(row["strategy"], row["workers"], row["projected"]) for row in rows] == [
        *(("allreduce", size, size > 3) for size in (1, 2, 3, 4, 8, 16)),
        *(("server-async", size, False) for size in (1, 2, 3)),
    ]
    for row in rows:
        assert row["speedup"] == pytest.approx(
            row["samples_per_second"] / rows[0]["samples_per_second"]
        )
        assert row["efficiency"] == pytest.approx(row["speedup"] / row["workers"])
    assert [row["waiting"] > 0 for row in rows[:6]] == [False, *[True] * 5]
    # What the servers do in the background is on the clock too.
    assert rows[7]["bytes_sent"] > RBM_BYTES / 2
    assert [row["bytes_sent"] for row in rows[:3]] == [0, RBM_BYTES, RBM_BYTES * 4 // 3]
    assert json.loads((tmp_path / "a.json").read_text()) == found
    assert Image.open(tmp_path / "a.png").format == "PNG"

    console = Console(width=80)
    with console.capture() as text:
        print_scaling(console, found)
    assert sum(line.startswith(" projection") for line in text.get().splitlines()) == 3
    assert "error against the two-worker run" in text.get()
    compared = report("compare", tmp_path / "a.json", tmp_path / "a.json")["rows"]
    assert [row["figure"] for row in compared] == ["samples_per_second"] * 6


@needs_mpi
@pytest.mark.parametrize("command", ["bench", "train"])
def test_a_rank_that_fails_before_it_joins_ends_the_job(tmp_path, command):
    good, bad = (process_arguments(command, name, "--device", "cpu") for name in ("rbm", "rbn"))
    good += ["--data", "digits"] * (command == "train")
    job = [find_mpiexec(), "-n", "1", *good, ":", "-n", "1", *bad]
    done = subprocess.run(job, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode != 0
    assert done.stderr.count("Did you mean 'rbm'") == 1
    assert "because rank 1 " in done.stderr


@needs_mpi
def test_all_reduce_by_message_size(tmp_path):
    rows = launched(tmp_path, "allreduce", "--device", "cpu")[0]["results"]
    assert (rows[0]["bytes"], rows[-1]["bytes"], rows[0]["workers"]) == (4, 64 << 20, 2)
    for row in rows:  # Each of two ranks sends the whole message.
        assert row["bus_gb_per_second"] == pytest.approx(row["bytes"] / row["latency_us"] / 1e3)


@needs_mpi
@pytest.mark.skipif(not find_spec("torch"), reason="PyTorch is optional")
def test_against_distributed_data_parallel(tmp_path):
    rows = launched(tmp_path, "resnet20", "--workers", 2, "--against", "torch")[0]["results"]
    assert [row["strategy"] for row in rows] == ["allreduce"] * 2 + ["torch DDP"] * 2
    ratio = rows[1]["samples_per_second"] / rows[3]["samples_per_second"]
    assert rows[1]["speed_ratio"] == pytest.approx(ratio)


@pytest.mark.cuda
def test_only_the_gpus_that_exist_are_measured(tmp_path):
    found, said = launched(tmp_path, "rbm", "--gpus", 64)
    count = engine.cuda.device_count()
    assert [row["workers"] for row in found["results"]] == ranks.doubling(count)
    assert f"has {count} of the 64 GPUs" in said
    assert found["machine"]["gpu"] == engine.cuda.get_device_name()


@pytest.mark.cuda
def test_one_gpu_s_speed_and_profile():
    (result,) = report("bench", "rbm", "--device", "cuda", *QUICK)["results"]
    assert result["device"] == "cuda"
    assert 2 * RBM_BYTES < result["peak_mb"] * 1e6 < 50 * RBM_BYTES
    profile = ("profile", "resnet", "depth=8", "data=digits", "--batch-size", 2)
    assert "conv2d cuDNN" in succeed(*profile, "--device", "cuda").out


@pytest.mark.skipif(engine.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_alternatives_are_named():
    message = fail("bench", "--gpus", 8)
    assert "no GPU" in message and "--workers" in message and "--project" in message


def test_a_given_link_needs_no_second_worker():
    link = ("--latency", 1000, "--bandwidth", 0.001, "--device", "cpu")
    threads = engine.get_num_threads()
    found = report("bench", "rbm", "--project", 2, *link, *QUICK[:-1], threads)
    one, two = (2 * row["workers"] / row["samples_per_second"] for row in found["results"])
    assert two - one == pytest.approx(2e-3 + RBM_BYTES / 1e6, rel=0.2)
    assert found["projection"]["errors_at_two_workers"] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--workers", 2, "--strategy", "servre"), "Did you mean 'server'"),
        (("--project", 8, "--strategy", "topk"), "only allreduce and half"),
        (("--latency", 5), "Add --project"),
        (("allreduce", "rbm"), "no other workload"),
        (("allreduce", "--workers", 1), "two ranks or more"),
        (("--plot", "chart.bmp"), ".png"),
        (("--plot", "same.png", "--out", "./same.png"), "both name"),
        (("--out", f"{__file__}/a.json"), "Cannot write"),
        (("--workers", 2, "--gpus", 2), "not both"),
        (("--strategy", "all,servre"), "Did you mean 'server'"),
        (("--out", __file__), "never overwritten"),
        (("--out", "no/such/folder.json"), "Cannot write"),
    ],
)
def test_mistakes_are_refused_before_measuring(arguments, words):
    assert words in fail("bench", *arguments)


def test_buckets_overlap_the_step_and_queue_for_the_link():
    link = Link(latency=0.5, bandwidth=100)
    # Among four: two halvings and two doublings, and three quarters of the bytes each way.
    assert link.all_reduce_seconds(200, 4) == 4 * 0.5 + 3
    assert Link.fit(2, 200, 5, 4) == link

    def waiting(*times):
        return waiting_seconds([BucketTime("all_reduce", 200, *pair) for pair in times], link, 4)

    assert waiting((1, 10)) == 0
    assert waiting((8, 10)) == 3
    assert waiting((4, 10), (5, 10)) == 4
    assert waiting((3, 3), (6, 10)) == 5 + 1


def test_sizes_double_and_fill_machines_first():
    assert [ranks.doubling(n) for n in (1, 6, 8)] == [[1], [1, 2, 4, 6], [1, 2, 4, 8]]
    assert ranks.machines_first(["b", "a", "b", "a"]) == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("seconds", "machines", "notes"),
    [
        ([1, 1.05, 1, 0.98], "aabb", []),
        ([1, 1, 1.5, 1], "aaaa", ["rank 2 on a takes 50% longer"]),
        ([1, 1, 1.5, 1], "aabb", ["rank 2 on b takes 50% longer"]),
        ([1, 1, 1.2, 1.4], "aabb", ["the machine b takes 30% longer"]),
    ],
)
def test_slow_ranks_and_machines_are_named(seconds, machines, notes):
    assert ranks.stragglers([[one] for one in seconds], machines) == notes


def test_a_rank_with_one_quick_round_is_not_called_slow():
    assert ranks.stragglers([[1, 1, 1], [1.5, 1, 1.5]], "aa") == []


@pytest.fixture
def saved(tmp_path):
    def save(name, speed=100, memory=50, processor="Chip", **changes):
        row = {"workload": "rbm", "batch_size": 8, "samples_per_second": speed, "peak_mb": memory}
        contents = {"machine": {"processor": processor}, "results": [row | changes]}
        (tmp_path / name).write_text(json.dumps(contents))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("changes", "options", "status"),
    [
        ({"speed": 96}, (), 0),
        ({"speed": 90}, (), 1),
        ({"speed": 300, "memory": 56}, (), 1),
        *(({"speed": 90}, ("--tolerance", text), 0) for text in ("12%", "12", "0.12")),
        ({"speed": 99}, ("--tolerance", "0.5%"), 1),
    ],
)
def test_compare_fails_past_the_tolerance(saved, changes, options, status):
    result = run("compare", saved("old.json"), saved("new.json", **changes), *options)
    assert result.status == status
    assert f"{changes['speed'] / 100:.2f}x" in result.out
    assert ("WORSE" in result.out) == bool(status)


def test_compare_flags_unlike_settings(saved):
    found = report("compare", saved("old"), saved("new", processor="[red]", batch_size=16))
    assert found["unlike"] == ["processor was Chip, now [red]", "rbm: batch size was 8, now 16"]


def test_compare_refuses_what_it_cannot_read(saved, tmp_path):
    old = saved("old.json")
    assert "no measurement in common" in fail("compare", old, saved("a.json", workload="alexnet"))
    assert "b.json is damaged" in fail("compare", old, saved("b.json", speed="fast"))
    assert "Cannot read" in fail("compare", old, tmp_path / "missing.json")
    assert "two at a time" in fail("compare", old)
    for text, words in [
        ("{", "not JSON"),
        ("[" * 10**5, "not JSON"),
        ("[]", "not a benchmark"),
        ('{"format_version": 2}', "newer"),
    ]:
        (tmp_path / "bad.json").write_text(text)
        assert words in fail("compare", old, tmp_path / "bad.json")
