"""Install an environment.yml with py-rattler, on a machine that has no conda client."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler
import yaml


def read_specification(path: Path) -> tuple[list[str], list[str]]:
    """The channels and the packages."""
    wanted = yaml.safe_load(path.read_text(encoding="utf-8"))
    return [name for name in wanted["channels"] if name != "nodefaults"], wanted["dependencies"]


def install(channels: list[str], packages: list[str], prefix: Path) -> None:
    host = rattler.VirtualPackage.detect()
    records = asyncio.run(rattler.solve(channels, packages, virtual_packages=host))
    asyncio.run(rattler.install(records, target_prefix=prefix, show_progress=os.isatty(2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specification", type=Path)
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    install(*read_specification(arguments.specification), arguments.prefix)


if __name__ == "__main__":
    main()
