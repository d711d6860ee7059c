"""The patient's facts.

A *fact* is a chain of revisions, each an `Observation`. What the patient types counts at once. What
an agent writes is a *suggestion*, and changes nothing until the patient accepts it.
"""

from collections.abc import Iterable

from biobank_agent.core.errors import UserError
from biobank_agent.desk import redaction
from biobank_agent.desk.arguments import NewObservation
from biobank_agent.desk.records import Adoption, Observation, Record
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes

MAX_OBSERVATIONS = 5000
FEATURES = ("phenotype", "condition", "family_history")


class Profile:
    """A snapshot. Each of its mappings is by `fact_id`. `turned_down` has the ids of rejected suggestions."""

    def __init__(self, store: Store) -> None:
        adoptions = store.all(Adoption)
        accepted = {name for each in adoptions for name in each.accepted}
        rejected = {name for each in adoptions for name in each.rejected}
        self.turned_down = rejected
        self.history: dict[str, list[Observation]] = {}
        self.suggested: dict[str, Observation] = {}
        for revision in store.all(Observation):
            self.suggested.pop(revision.fact_id, None)  # any later revision overtakes a suggestion
            if not revision.proposed or revision.id in accepted:
                self.history.setdefault(revision.fact_id, []).append(revision)
            elif revision.id not in rejected:
                self.suggested[revision.fact_id] = revision
        self.current: dict[str, Observation] = {}
        self.withdrawn: set[str] = set()
        self.superseded: set[str] = set()
        for fact_id, revisions in self.history.items():
            self.superseded.update(each.id for each in revisions[:-1])
            if revisions[-1].withdrawn:
                self.withdrawn.add(fact_id)
            else:
                self.current[fact_id] = revisions[-1]

    def latest(self) -> dict[str, Observation]:
        """The revisions that can be asked for or corrected, by their own ids."""
        return {each.id: each for each in (*self.current.values(), *self.suggested.values())}

    def is_suggested(self, revision: Observation) -> bool:
        return self.suggested.get(revision.fact_id) == revision

    def revisable(self, revision_id: str) -> Observation:
        old = self.latest().get(revision_id)
        if old is None:
            raise UserError(f"'{revision_id}' is not the latest revision of any fact, so it cannot be corrected.")
        return old


def current(store: Store) -> list[Observation]:
    return list(Profile(store).current.values())


def suggest(store: Store, news: Iterable[NewObservation], investigation_id: str, session_id: str) -> list[Observation]:
    """Telling the same thing twice makes one suggestion."""
    told = []
    for new in news:
        profile = Profile(store)
        old = store.find(Observation, new.supersedes_observation_revision_id)
        revision = _revision(with_term(new, old), old, investigation_id, session_id)
        # Only within a session: matching another's words would tell an agent what the profile holds.
        for each in profile.latest().values():
            place = (each.session_id, each.investigation_id)
            same_fact = old.fact_id == each.fact_id if old else not new.supersedes_observation_revision_id
            if place == (session_id, investigation_id) and same_fact and each.says == revision.says:
                told.append(each)
                break
        else:
            told.append(_add(store, profile, revision))
    return told


def save(store: Store, new: NewObservation) -> Observation:
    """The patient's own entry, with the term that they chose. Saved unchanged, it is no new revision."""
    profile = Profile(store)
    old = store.find(Observation, new.supersedes_observation_revision_id)
    revision = _revision(new, old, old.investigation_id if old else None, None)
    if old and old.says == revision.says and profile.current.get(old.fact_id) == old:
        return old
    return _add(store, profile, revision)


def settle(store: Store, accepted: Iterable[str] = (), rejected: Iterable[str] = ()) -> None:
    """The patient's answer to suggestions."""
    adoption = Adoption(accepted=list(accepted), rejected=list(rejected))
    if adoption.accepted or adoption.rejected:
        store.add(adoption)
    for event, ids in (("facts_accepted", adoption.accepted), ("facts_rejected", adoption.rejected)):
        if ids:
            store.note(event, records=ids)


def withdraw(store: Store, revision_id: str) -> None:
    """Erases every revision and turned-down suggestion of it, and takes it out of all that may quote it."""
    profile = Profile(store)
    old = profile.revisable(revision_id)
    last = _revision(NewObservation(modality="other", label=redaction.REMOVED), old, None, None)
    store.add(last.model_copy(update={"supersedes_observation_revision_id": old.id, "withdrawn": True}))
    revisions = [each for each in store.all(Observation) if each.fact_id == old.fact_id]
    turned_down = [each for each in store.all(Observation) if each.id in profile.turned_down]
    revisions += [each for each in turned_down if each.is_about_the_same_as(old)]
    store.rewrite(redaction.after_withdrawal(store.all(Record), revisions, current(store), paraphrases=True))


def with_term(new: NewObservation, old: Observation | None) -> NewObservation:
    """With the HPO term that is given, or else that its exact words name, or else that it had."""
    if new.hpo_id or new.modality not in FEATURES:
        return new
    if old and old.hpo_id and (old.label, old.original_wording) == (new.label, new.original_wording):
        return new.model_copy(update={"hpo_id": old.hpo_id})
    try:
        wordings = [each for each in (new.label, new.original_wording) if each]
        named = [each.term.id for each in genomes.find_terms(wordings, genomes.selected_genome()) if each.term]
    except UserError:  # there is no list of terms yet
        named = []
    if old and old.hpo_id and (not named or (old.label and old.label == new.label)):
        return new.model_copy(update={"hpo_id": old.hpo_id})
    return new.model_copy(update={"hpo_id": next(iter(named), None)})


def _revision(
    new: NewObservation, old: Observation | None, investigation_id: str | None, session_id: str | None
) -> Observation:
    hpo_id, hpo_name = new.hpo_id, None
    if old and old.hpo_id == hpo_id:
        hpo_name = old.hpo_name
    elif hpo_id:
        (read,) = genomes.find_terms([hpo_id], genomes.selected_genome())
        if read.term is None:
            raise UserError(f"{hpo_id} is {read.note}. Look the feature up by its name.")
        hpo_id, hpo_name = read.term.id, read.term.name
    return Observation(
        **new.model_dump() | {"hpo_id": hpo_id},
        hpo_name=hpo_name,
        first_revision_id=old.fact_id if old else None,
        investigation_id=investigation_id,
        session_id=session_id,
        proposed=session_id is not None,
    )


def _add(store: Store, profile: Profile, revision: Observation) -> Observation:
    if revision.supersedes_observation_revision_id:
        profile.revisable(revision.supersedes_observation_revision_id)
    # An agent's suggestions must not use up the room that the patient needs.
    if sum(each.proposed == revision.proposed for each in store.all(Observation)) >= MAX_OBSERVATIONS:
        raise UserError(f"The profile has reached its limit of {MAX_OBSERVATIONS:,} observations.")
    return store.add(revision)
