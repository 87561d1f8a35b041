"""Install an environment.yml with py-rattler, on a machine that has no conda client."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler
import yaml


async def create(specification: Path, prefix: Path) -> None:
    wanted = yaml.safe_load(specification.read_text(encoding="utf-8"))
    channels = [name for name in wanted["channels"] if name != "nodefaults"]
    records = await rattler.solve(
        channels, wanted["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=prefix, show_progress=os.isatty(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specification", type=Path)
    parser.add_argument("prefix", type=Path)
    arguments = parser.parse_args()
    asyncio.run(create(arguments.specification, arguments.prefix))


if __name__ == "__main__":
    main()
