"""The kernel's files are imitated, as its documentation of cgroups lays them out."""

import pytest

from zoo.engine import host_memory

GIB = 2**30
MEMINFO = "MemTotal: 16777216 kB\nMemAvailable: 8388608 kB\nSwapFree: 1048576 kB\n"


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/\n", {"memory.max": "max\n"}, 9),
        ("0::/\n", {"memory.max": f"{4 * GIB}\n", "memory.stat": f"anon {GIB}\nfile {GIB}\n"}, 3),
        (
            "0::/job/step\n",
            {"job/step/memory.max": "max", "job/memory.max": 2 * GIB, "job/memory.stat": "anon 0"},
            2,
        ),
        (
            "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n",
            {"memory/memory.limit_in_bytes": 6 * GIB, "memory/memory.stat": f"total_rss {GIB}"},
            5,
        ),
    ],
    ids=["no limit", "container", "scheduler", "version 1"],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, request, cgroup, files, expected):
    for name, content in (files | {"meminfo": MEMINFO, "self/cgroup": cgroup}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(host_memory, "_PROC", tmp_path)
    monkeypatch.setattr(host_memory, "_CGROUPS", tmp_path)
    host_memory._limited_cgroups.cache_clear()
    request.addfinalizer(host_memory._limited_cgroups.cache_clear)
    assert host_memory.available() == expected * GIB
    host_memory.check(expected * GIB)
    with pytest.raises(MemoryError, match="GB are needed"):
        host_memory.check(expected * GIB + 1)
