"""Print docs/pass-list.md: python scripts/list_passes.py build/bin/onnx-rewrite"""

import subprocess
import sys

HEAD = """# Every pass and rule

`scripts/list_passes.py` writes this page from `onnx-rewrite --list-passes`. `--passes` and `--skip`
take these names."""
SECTIONS = {
    "repair": "[Repairs](repairs.md)",
    "pass": "[Passes](passes.md)",
    "rule": "[Rules](passes.md)",
    "lowering": "[Lowerings](targets.md), which run only where a target refuses a node",
}


def main() -> None:
    listing = subprocess.check_output([sys.argv[1], "--list-passes"], text=True)
    rows = sorted(line.split(maxsplit=2) for line in listing.splitlines())
    print(HEAD)
    for section, title in SECTIONS.items():
        print(f"\n## {title}\n\n| Name | What it does |\n|---|---|")
        for name, kind, description in rows:
            if kind == section:
                escaped = description.replace("|", r"\|").replace("*", r"\*")
                print(f"| `{name}` | {escaped} |")


if __name__ == "__main__":
    main()
