"""`zoo doctor`: what is installed, what the machine offers, and whether the engine works on it."""

import typer

import zoo
from zoo.cli import options
from zoo.cli.tables import print_table


def _gpu_facts() -> dict[str, object]:
    from zoo.engine import cuda

    facts: dict[str, object] = {}
    try:
        facts["cuda"] = [f"{name} {version}" for name, version in cuda.versions().items()]
        facts["gpus"] = [
            f"{gpu.name} (sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB)"
            for gpu in map(cuda.get_device_properties, range(cuda.runtime.count_devices()))
        ]
    except cuda.CudaError as error:
        facts |= {"gpus": [], "why_no_gpu": str(error)}
    return facts


def _text(fact: object) -> str:
    return ", ".join(fact) or "none" if isinstance(fact, list) else str(fact)


def doctor(as_json: options.AsJson = False) -> None:
    """Describe this installation and machine, and run a self-check."""
    import platform

    import numpy as np

    from zoo import engine
    from zoo.datasets.cache import home
    from zoo.datasets.catalogue import CATALOGUE
    from zoo.training.precision import resolve_precision
    from zoo.training.self_check import run_self_checks

    facts: dict[str, object] = {
        "zoo": zoo.__version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "threads": engine.get_num_threads(),
        "instruction_set": engine.cpu.isa(),
        "available_sets": engine.cpu.available_isas(),
        "auto_precision": resolve_precision("auto"),
        **_gpu_facts(),
        "cache": str(home()),
        "data": [f"{name} ({entry.status()})" for name, entry in CATALOGUE.items()],
    }
    checks = run_self_checks("cpu")
    is_cpu_healthy = set(checks.values()) == {"ok"}
    if engine.cuda.is_available():
        checks |= run_self_checks("cuda")
    healthy = all(result == "ok" for result in checks.values())
    if as_json:
        options.print_json(facts | {"checks": checks, "ok": healthy})
    else:
        ready = [name for name, entry in CATALOGUE.items() if "not" not in entry.status()]
        lines = facts | {"data": ready} | {f"check: {n}": result for n, result in checks.items()}
        rows = [[name.replace("_", " "), _text(value)] for name, value in lines.items()]
        print_table(["", ""], rows, prose=True)
        if not is_cpu_healthy:
            print("\nSet ZOO_ISA to another of the available sets, or build zoo again.")
    if not healthy:
        raise typer.Exit(1)
