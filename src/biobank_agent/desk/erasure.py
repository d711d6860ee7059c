"""Deleting all that the desk holds about a person. Public reference data stays."""

import shutil

from biobank_agent.desk import scoring_files, uploads
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes


def erase_everything(store: Store) -> None:
    """The passphrase goes last, so that a failure leaves nothing open to the next visitor."""
    genomes.delete_all_genomes()
    shutil.rmtree(scoring_files.folder())
    uploads.clear()
    store.erase()
