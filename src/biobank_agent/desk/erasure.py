"""Deleting one investigation, or all that the desk holds about a person. Public reference data stays."""

import shutil

from biobank_agent.desk import scoring_files, uploads
from biobank_agent.desk.authority import Authority
from biobank_agent.desk.profile import Profile
from biobank_agent.desk.records import Candidate, KeptBack, Observation
from biobank_agent.desk.redaction import without_revisions
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes


def erase_investigation(store: Store, investigation_id: str) -> None:
    """The facts stay, and so does the patient's choice to keep one back. Turned-down suggestions go."""
    with store.transaction():
        turned_down = Profile(store).turned_down & {each.id for each in store.all(Observation, investigation_id)}
        if unticked := Authority(store).unticked(investigation_id):
            store.add(KeptBack(revision_ids=[each.id for each in unticked]))
        holding = (*store.all(Observation), *store.all(Candidate))
        store.rewrite(without_revisions(each, turned_down) for each in holding)
    store.erase(investigation_id)


def erase_everything(store: Store) -> None:
    """The passphrase goes last, so that a failure leaves nothing open to the next visitor."""
    genomes.delete_all_genomes()
    shutil.rmtree(scoring_files.folder())
    uploads.clear()
    store.erase()
