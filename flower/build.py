"""Assemble the AgentApp with the trials code that it runs: python flower/build.py [OUTPUT] [--cache DIR]"""

import argparse
import json
import shutil
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent / "src"
PARTS = ("__init__.py", "core/*.py", "llm/*.py", "cohorts/*.py", "cohorts/data/*", "trials/*.py", "trials/data/*")


def build(output: Path, cache: Path | None) -> None:
    files = {path.relative_to(SOURCE): path for part in PARTS for path in SOURCE.glob(f"biobank_agent/{part}")}
    files |= {"cache" / path.relative_to(cache): path for path in cache.rglob("*.json")} if cache else {}
    shutil.copytree(HERE / "research_agent", output / "research_agent", dirs_exist_ok=True)
    shutil.copy(HERE / "pyproject.toml", output)
    shutil.copy(HERE.parent / "LICENSE", output)
    texts = {name.as_posix(): path.read_text(encoding="utf-8") for name, path in sorted(files.items())}
    (output / "research_agent" / "bundle.json").write_text(json.dumps(texts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", default=HERE / "dist" / "research-agent")
    parser.add_argument("--cache", type=Path, help="a folder from `biobank-agent trials record`, to replay")
    options = parser.parse_args()
    if options.cache and not options.cache.is_dir():
        parser.error(f"{options.cache} is not a folder")
    build(options.output, options.cache)
    print(f"Built {options.output}. In `flwr chat`, type: /load {options.output}")
