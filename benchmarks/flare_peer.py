"""NVFlare's own federated statistics on a sites root, for flare_speed.py. Usage: flare_peer.py SITES_ROOT WORKSPACE"""

import sys
from pathlib import Path

import pandas as pd
from nvflare.app_opt.statistics.df.df_core_statistics import DFStatisticsCore


class CsvStatistics(DFStatisticsCore):
    def __init__(self, root: str) -> None:
        super().__init__()
        self.root = root

    def initialize(self, fl_ctx) -> None:
        self.data = {"all": pd.read_csv(Path(self.root, fl_ctx.get_identity_name(), "data.csv"))}


if __name__ == "__main__":
    from nvflare.recipe import SimEnv
    from nvflare.recipe.fedstats import FedStatsRecipe

    root, workspace = sys.argv[1:]
    sites = sorted(path.name for path in Path(root).iterdir())
    wanted = {"count": {}, "sum": {}, "mean": {}, "stddev": {}, "histogram": {"*": {"bins": 20, "range": [0, 100]}}}
    recipe = FedStatsRecipe("statistics", "statistics.json", sites, wanted, CsvStatistics(root))
    recipe.execute(SimEnv(clients=sites, workspace_root=workspace))
