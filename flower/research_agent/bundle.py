"""The trials code travels in one JSON file, because a Flower bundle carries none of its data files' types."""

import json
import sys
from pathlib import Path

BUNDLE = Path(__file__).with_name("bundle.json")


def unpack(folder: Path) -> None:
    for name, text in json.loads(BUNDLE.read_bytes()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    # A worker may serve several runs, and an earlier run's folder is gone.
    for module in [name for name in sys.modules if name.partition(".")[0] == "biobank_agent"]:
        del sys.modules[module]
    sys.path.insert(0, str(folder))
