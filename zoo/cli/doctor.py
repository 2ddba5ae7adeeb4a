"""`zoo doctor`: what is installed, what the machine offers, and whether the engine works on it."""

import typer

from zoo.cli import options

DISTRIBUTION = "zoo-engine"


def version() -> str:
    from importlib import metadata

    try:
        return metadata.version(DISTRIBUTION)
    except metadata.PackageNotFoundError:
        return "(not installed: running from source)"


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
        "zoo": version(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "system": f"{platform.system()} {platform.machine()}",
        "threads": engine.get_num_threads(),
        "instruction_set": engine.cpu.isa(),
        "available_sets": engine.cpu.available_isas(),
        "auto_precision": resolve_precision("auto"),
        "cache": str(home()),
        "data": [f"{name} ({entry.status()})" for name, entry in CATALOGUE.items()],
    }
    checks = run_self_checks()
    healthy = all(result == "ok" for result in checks.values())
    if as_json:
        options.print_json(facts | {"checks": checks, "ok": healthy})
    else:
        lines = facts | {f"check: {name}": result for name, result in checks.items()}
        for name, value in lines.items():
            text = ", ".join(value) if isinstance(value, list) else value
            print(f"{name.replace('_', ' '):20}{text}")
        if not healthy:
            print("\nSet ZOO_ISA to another of the available sets, or build zoo again.")
    if not healthy:
        raise typer.Exit(1)
