"""Run by path, since the job's interpreter need not have this package installed."""

import gc
import sys
from importlib import import_module, util
from pathlib import Path


def load_package() -> None:
    spec = util.spec_from_file_location("biobank_agent", Path(__file__).parents[2] / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "__main__":
    gc.disable()  # until the libraries are loaded: they leave no garbage, and looking for it is slow
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    if not (version := import_module("nvflare").__version__).startswith("2.9."):  # the steps reach into its internals
        sys.exit(f"it has nvflare {version}")
    load_package()
    import_module("biobank_agent.autofl.harness.warm").serve(Path(sys.argv[1]), sys.argv[2:])
elif __name__ == "site":  # a train script that NVFlare started as a process of its own
    load_package()
    import_module("biobank_agent.autofl.harness.watching").watch_own_process()
