"""Saved reports as a page, a chart and a comparison."""

import json
from pathlib import Path

import pytest
from PIL import Image
from rich.console import Console

from zoo.bench.charts import draw_report
from zoo.bench.comparison import compare_reports
from zoo.bench.page import END, START, write_page
from zoo.bench.ratio_chart import LOSS
from zoo.bench.report import read_report
from zoo.bench.tables import print_bench
from zoo.errors import ZooError

# `zoo bench rbm --against torch` wrote it before reports had modes and groups.
EARLY = Path(__file__).with_name("early_report.json")


def row(name, ratio, group="Inference, batch 1", **changes):
    side = {"gflops": 1, "steps": 5, "spread": 0.1}
    peers = {"onnxruntime": {"samples_per_second": 100, **side}}
    settings = {"mode": "inference", "precision": "fp32", "batch_size": 1, "threads": 2}
    figures = {"samples_per_second": 100 * ratio, "speed_ratio": ratio, "peers": peers, **side}
    return {"workload": name, "group": group, "emulated": False, **settings, **figures} | changes


def save(path, rows, **machine):
    report = read_report(EARLY)
    machine["onnxruntime"] = "1.0"
    path.write_text(json.dumps(report | {"results": rows, "machine": report["machine"] | machine}))
    return path


def has_a_loss(picture):
    with Image.open(picture) as image:
        colours = {colour for _, colour in image.convert("RGB").getcolors(10**7)}
    return tuple(bytes.fromhex(LOSS[1:])) in colours


def test_the_page_has_a_section_for_each_machine_and_shows_losses(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"before\n{START}\nstale\n{END}\nafter\n")
    threads = [row("a", n, f"Inference, {n} threads", threads=n) for n in (2, 8)]
    reports = [
        save(tmp_path / "all.json", [row("quick", 8), row("slow", 0.5)], gpu="Card"),
        save(tmp_path / "threads.json", threads, threads=8),
        EARLY,
    ]
    write_page(page, reports)
    text = page.read_text()
    assert (text[:7], text[-7:], text.count("### ")) == ("before\n", "\nafter\n", 3)
    assert "stale" not in text
    assert "| `slow` | **0.50x, slower** |" in text
    assert "| **Geometric mean** | **2.00x**; slower in 1 of 2 |" in text
    assert "|  | 8 | 800 (4.0) | 100 (1.0) | 8.00x |" in text
    assert "| `rbm` | 100 |" in text
    assert has_a_loss(tmp_path / "page.png")
    write_page(page, reports)
    assert page.read_text() == text


def test_a_page_without_marks_is_left_alone(tmp_path):
    (page := tmp_path / "page.md").write_text("mine")
    with pytest.raises(ZooError, match="no place for figures"):
        write_page(page, [EARLY])
    assert page.read_text() == "mine"


def test_a_chart_of_wins_has_no_red(tmp_path):
    draw_report(read_report(save(tmp_path / "a.json", [row("$a", 2)])), tmp_path / "a.png")
    assert not has_a_loss(tmp_path / "a.png")


def test_an_early_report_is_printed_and_compared_with_a_new_one(tmp_path):
    console, early = Console(width=80), read_report(EARLY)
    with console.capture() as capture:
        print_bench(console, early)
    assert "torch tuned" in capture.get()
    (old,) = early["results"]
    slower = old | {"mode": "training", "samples_per_second": old["samples_per_second"] / 2}
    found = compare_reports(EARLY, save(tmp_path / "new.json", [slower, row("rbm", 1)]), 0.05)
    assert [(r["result"], r["ratio"]) for r in found["rows"]] == [("rbm", 0.5), ("rbm", 1)]
    assert found["unmatched"] == ["rbm inference"]


def test_a_workload_at_several_batch_sizes_is_compared_at_each(tmp_path):
    old = save(tmp_path / "old.json", [row("a", 1), row("a", 2, batch_size=32)])
    new = save(tmp_path / "new.json", [row("a", 1, batch_size=32), row("a", 1)])
    assert [(r["result"], r["ratio"]) for r in compare_reports(old, new, 0.05)["rows"]] == [
        ("a inference batch_size=1", 1),
        ("a inference batch_size=32", 0.5),
    ]
