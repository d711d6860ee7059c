"""Deleting one investigation, or all that the desk holds about a person. Public reference data stays."""

import shutil

from biobank_agent.desk import scoring_files, uploads
from biobank_agent.desk.authority import Authority
from biobank_agent.desk.records import KeptBack
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes


def erase_investigation(store: Store, investigation_id: str) -> None:
    """The facts stay, and so does the patient's choice to keep one back."""
    with store.transaction():
        if unticked := Authority(store).unticked(investigation_id):
            store.add(KeptBack(revision_ids=[each.id for each in unticked]))
    store.erase(investigation_id)


def erase_everything(store: Store) -> None:
    """The passphrase goes last, so that a failure leaves nothing open to the next visitor."""
    genomes.delete_all_genomes()
    shutil.rmtree(scoring_files.folder())
    uploads.clear()
    store.erase()
