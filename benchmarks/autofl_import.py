"""Read every job.py under a folder, and count those that end with a train script and tunables.

python benchmarks/autofl_import.py FOLDER
"""

import sys
from pathlib import Path

from biobank_agent.autofl.config import Wishes, import_job
from biobank_agent.core.errors import UserError


def main(folder):
    jobs, tunable, ready = sorted(folder.rglob("job.py")), 0, 0
    for job in jobs:
        try:
            config = import_job(job, Wishes())
        except UserError as error:
            print(f"{job.relative_to(folder)}: {error}")
            continue
        tunable += bool(config.search_space)
        ready += bool(config.search_space and not config.blockers)
        found = [f"{name}={each.value}" for name, each in config.search_space.items()]
        print(f"{job.relative_to(folder)}:", config.objective.metric, *found, *config.blockers[:1])
    print(f"{tunable} of {len(jobs)} have a train script and tunables; {ready} of those need no further option.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
