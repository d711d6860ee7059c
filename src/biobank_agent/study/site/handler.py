"""A site's gate: every message from a coordinator comes through `Site.handle`, whatever carried it."""

from collections.abc import Callable
from pathlib import Path
from threading import Lock

from filelock import Timeout
from pydantic import ValidationError
from pydantic_core import from_json

from biobank_agent import __version__
from biobank_agent.core.approvals import is_signed
from biobank_agent.core.digests import digest
from biobank_agent.core.errors import TOO_LITTLE_MEMORY, UserError, is_for_want_of_memory, without_its_text
from biobank_agent.study import messages as m
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure.crafted import signs_of_crafting
from biobank_agent.study.disclosure.near_copies import questions_in, signs_of_a_series
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.model.limits import used_as_numbers
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.site.data import SiteData
from biobank_agent.study.site.patients import Patients
from biobank_agent.study.site.policy import Policy, PolicyRefusal, epsilon_spent, read_policy
from biobank_agent.study.site.readers.databases.database import Database
from biobank_agent.study.site.records import Records, StudyRecord
from biobank_agent.study.site.release import Admitted, Release
from biobank_agent.study.site.store import Store
from biobank_agent.study.site.whereabouts import file_stamps
from biobank_agent.study.terms import Standing


class Site:
    """One site, serving one session at a time."""

    def __init__(self, folder: Path, name: str | None = None, peer_keys: dict[str, str] | None = None) -> None:
        """`peer_keys` stands in when the policy has none. It is None unless the site is served to a federation."""
        self.folder, self.name, self._peer_keys = folder, name or folder.name, peer_keys
        self._store = Store(folder)
        self._records = Records(self._store)
        self._database = Database(folder)
        self._releasing = self._store.release_lock()
        self._one_at_a_time = Lock()
        self._session: tuple[str, str] | None = None
        self._sessions_seen: set[str] = set()
        self._sequence = -1
        self._data: tuple[str, SiteData] | None = None
        self._admitted: tuple[str, m.Checked, Patients] | None = None
        self._release: Release | None = None

    def handle(self, message: bytes, progress: Callable[[str], None] = lambda code: None) -> bytes:
        with self._one_at_a_time:
            try:
                answer = self._dispatch(self._accept(message), progress)
            except UserError as error:
                answer = self._refuse(str(error), isinstance(error, PolicyRefusal))
            except OSError as error:
                answer = self._refuse(f"{error.strerror}: {error.filename}")
            except Exception as error:
                fault = f"It could not answer ({without_its_text(error)})."
                answer = self._refuse(TOO_LITTLE_MEMORY if is_for_want_of_memory(error) else fault)
            self._database.close()  # the next message may be days away
            if self._release is None:
                self._store.close()
            return m.Reply(body=answer).model_dump_json().encode()

    def close(self) -> None:
        """The coordinator has gone: log and unlock a release that it left open."""
        with self._one_at_a_time:
            self._end_release()

    def _accept(self, message: bytes) -> m.Task:
        if len(message) > m.MAX_MESSAGE_BYTES:
            raise UserError(f"A message was larger than the limit of {m.MAX_MESSAGE_BYTES // 2**20} MB.")
        try:
            task = m.Task.model_validate_json(message)
            version = task.version
        except ValidationError:
            task, version = None, _version_of(message)
        if version != __version__:
            raise UserError(
                f"It runs biobank-agent {__version__}, and the coordinator {version[:20]}. Install the same."
            )
        if task is None:
            raise UserError("A message was malformed.")
        is_new = self._release is None and task.session not in self._sessions_seen
        if is_new and is_signed(task.researcher, task.signature, "session", task.session):
            self._session, self._sequence = (task.session, task.researcher), -1
            self._sessions_seen.add(task.session)
        if self._session != (task.session, task.researcher):
            raise UserError("A message was not signed for this session.")
        if task.sequence <= self._sequence:
            raise UserError("A message was repeated or came out of order.")
        self._sequence = task.sequence
        return task

    def _dispatch(self, task: m.Task, progress: Callable[[str], None]) -> m.Answer:
        body, release = task.body, self._release
        if isinstance(body, m.Close):
            self._end_release()
            return m.Closed()
        if isinstance(body, m.Begin | m.Round | m.Sign | m.Collect):
            if release is None:
                raise UserError("It has no release open, perhaps because it restarted. Run the same contract again.")
            return self._carry_on(release, body, progress)
        if release:
            raise UserError("A message came out of order, during a release.")
        policy = read_policy(self.folder)
        if policy.peer_keys is None:
            policy = policy.model_copy(update={"peer_keys": self._peer_keys})
        if isinstance(body, m.Open):
            return self._open(body.contract, policy, task)
        phase = "catalog" if isinstance(body, m.Discover) else "adapters"
        progress(f"{phase}_started")
        try:
            if isinstance(body, m.Check):
                return self._review(body.contract, policy, task.researcher)
            policy.check_researcher(task.researcher)
            return (
                self._discover(body, policy, task.researcher)
                if isinstance(body, m.Discover)
                else self._adapt(body, policy, task.researcher)
            )
        finally:
            progress(f"{phase}_finished")

    def _carry_on(
        self, release: Release, body: m.Begin | m.Round | m.Sign | m.Collect, progress: Callable[[str], None]
    ) -> m.Answer:
        if isinstance(body, m.Begin):
            progress("analysis_started")
            return release.begin(body)
        if isinstance(body, m.Round):
            return release.next_round(body)
        if isinstance(body, m.Sign):
            return release.sign(body)
        released = release.collect(body)
        self._end_release()
        self._admitted = None
        progress("analysis_finished")
        return released

    def _discover(self, request: m.Discover, policy: Policy, researcher: str) -> m.Discovered:
        shown = policy.allows_model(request.planner) and (request.planner == "builtin" or not policy.own_model)
        if not shown and not policy.own_model:
            raise PolicyRefusal(
                f"It does not let {request.planner} see its profile. The built-in planner needs no model."
            )
        profile = self._site_data(policy).profile(policy.min_cell, request.words, request.loci, request.variables)
        profile = profile.model_copy(update={"site": self.name})
        if not shown:
            profile = Profile(**profile.model_dump(include={"site", "display_name", "rows"}), columns=[], withheld=True)
        self._store.log.append("profile sent" if shown else "size sent", researcher=researcher, planner=request.planner)
        return m.Discovered(profile=profile)

    def _adapt(self, request: m.Adapt, policy: Policy, researcher: str) -> m.Adapted:
        from biobank_agent.study.planning.models.site_agent import propose_adapters

        if not policy.own_model:
            raise UserError("It has no model of its own.")
        self._store.log.append("adapters asked for", researcher=researcher, fields=list(request.fields))
        data, fields = self._site_data(policy), request.fields
        profile = data.profile(policy.min_cell, list(fields))
        return m.Adapted(
            adapters=propose_adapters(
                fields,
                profile,
                policy.own_model,
                verify=lambda adapters: data.verify(fields, adapters, policy.min_cell),
            )
        )

    def _review(self, contract: Contract, policy: Policy, researcher: str) -> m.Checked:
        researchers = [contract.check_approved().key, researcher] if contract.approval else [researcher]
        standing = self._standing(policy, researchers)
        try:
            for key in researchers:
                policy.check_researcher(key)
        except PolicyRefusal as refusal:
            self._store.log.append("refused", reason=str(refusal))
            return m.Checked(display_name=self.name, standing=standing, refusals=[str(refusal)])
        self._store.log.append("reviewed", digest=(contract.approval or contract).digest, researcher=researcher)
        record = contract.approval and self._records.study(contract.approval.release)
        if record and record.state == "finished":
            return m.Checked(display_name=self.name, standing=standing)
        checked = self._check(contract, policy, standing, researchers[0])
        return checked.model_copy(update={"signs": self._signs(contract, policy, checked, researchers[0])})

    def _standing(self, policy: Policy, researchers: list[str]) -> Standing:
        """Whoever approved a contract, its results go to whoever runs it, so both must be allowed exact ones."""
        served = self._peer_keys is not None
        return Standing(
            key=self._store.identity.public,
            min_cell=policy.min_cell,
            protected=any(policy.protects_from(key, served) for key in researchers),
            min_sites=policy.min_sites,
            shares_estimates=policy.share_site_estimates,
            trusted_sources=[] if policy.noise == "required" else self._records.trusted_sources(),
        )

    def _check(self, contract: Contract, policy: Policy, standing: Standing, researcher: str) -> m.Checked:
        """Nothing here depends on the rows more than the site's profile does."""
        if self.name not in contract.adapters:
            raise UserError("The contract does not name it.")
        release = contract.approval.release if contract.approval else None
        refusals = contract.outdated_tools() + policy.objections(self.name, contract, standing.trusted_sources)
        epsilon = epsilon_spent(self.name, contract, standing.trusted_sources)
        refusals += self._records.budget_objections(policy, release, researcher, epsilon)
        if policy.peer_keys is not None and (unknown := sorted({*contract.adapters} - {*policy.peer_keys, self.name})):
            refusals.append(
                f"It has no key for {', '.join(unknown)}. Its steward lists other sites' keys in peer_keys."
            )
        self._offer_sources(contract)
        data = self._site_data(policy)
        fields = data.verify(contract.fields, contract.adapters[self.name], policy.min_cell, used_as_numbers(contract))
        profiled = {
            "empty": [name for name, check in fields.items() if check.status == "not_collected"],
            "levels": {name: check.levels for name, check in fields.items() if check.levels},
        }
        return m.Checked(
            display_name=data.display_name,
            standing=standing.model_copy(update=profiled),
            fields=fields,
            refusals=refusals,
            steward_approval=policy.steward_approval,
        )

    def _signs(self, contract: Contract, policy: Policy, checked: m.Checked, researcher: str) -> list[str]:
        if not (checked.standing.protected or contract.privacy.results):
            return []
        trusted = checked.standing.trusted_sources
        signs = signs_of_crafting(contract, trusted)
        for name, check in checked.fields.items():
            if check.codes > 1 and len(check.levels) == 1:
                signs.append(f"At {self.name}, every common code of {contract.label(name)} is read as the same level.")
        questions = questions_in(contract, self.name, self._fingerprint(policy), trusted)
        return signs + signs_of_a_series(questions, self._records.recent_questions(researcher))

    def _open(self, contract: Contract, policy: Policy, task: m.Task) -> m.Wait | m.Ready:
        approval = contract.check_approved()
        policy.check_researcher(approval.key)
        policy.check_researcher(task.researcher)
        if contract.questions:
            raise UserError("The contract still has open questions.")
        try:
            self._releasing.acquire(blocking=False)
        except Timeout:
            return m.Wait(on="another study")
        record, standing = self._record_of(contract), self._standing(policy, [approval.key, task.researcher])
        if record.state == "rejected":
            raise PolicyRefusal(f"Its steward rejected the study. {record.reason}".strip())
        earlier = self._records.findings(record.release)
        if earlier and earlier[0].mode == "exact" and standing.protected:
            raise PolicyRefusal("This approval's results were exact, which you may not have. Approve again.")

        admitted = None
        if record.state in ("allowed", "begun"):
            checked, patients = self._read(contract, policy, standing, approval.key)
            record = self._held_for_steward(record, contract, policy, checked)
            admitted = Admitted(patients, checked.standing, self._fingerprint(policy))
        if record.state == "pending":
            self._end_release()
            return m.Wait(on="steward")
        self._release = Release(self.name, task.session, contract, policy, self._records, record, admitted)
        return self._release.ready()

    def _record_of(self, contract: Contract) -> StudyRecord:
        assert contract.approval
        approval = contract.approval
        if record := self._records.study(approval.release):
            return record
        self._records.keep_contract(contract)
        self._store.log.append("asked", digest=approval.digest, by=approval.by, researcher=approval.key)
        return self._records.add(self.name, approval, contract.question, needs_steward=False)

    def _held_for_steward(
        self, record: StudyRecord, contract: Contract, policy: Policy, checked: m.Checked
    ) -> StudyRecord:
        record = record.model_copy(update={"protected": checked.standing.protected or bool(contract.privacy.results)})
        if record.steward_approved or record.has_begun:
            return record
        signs = self._signs(contract, policy, checked, record.researcher)
        if signs:
            self._store.log.append("held for the steward", digest=record.digest, signs=signs)
        return self._records.save(record, state="pending", signs=signs) if signs or policy.steward_approval else record

    def _read(
        self, contract: Contract, policy: Policy, standing: Standing, researcher: str
    ) -> tuple[m.Checked, Patients]:
        """Kept while the study waits for another site, so that each file is read once."""
        state = digest([self._fingerprint(policy), contract.approval, policy, standing])
        if self._admitted is None or self._admitted[0] != state:
            checked = self._check(contract, policy, standing, researcher)
            if checked.refusals:
                raise PolicyRefusal(" ".join(checked.refusals))
            for name, check in checked.fields.items():
                if check.problems:
                    raise UserError(f"The adapter for '{name}' does not fit. {check.problems[0]}")
            patients = Patients.read(self.name, self._site_data(policy), contract)
            if not (standing.protected or contract.privacy.results):
                empty = [name for name in contract.adapters[self.name] if not patients.has_any(name)]
                checked = checked.model_copy(update={"standing": checked.standing.model_copy(update={"empty": empty})})
            self._admitted, self._data = (state, checked, patients), None
        return self._admitted[1:]

    def _site_data(self, policy: Policy) -> SiteData:
        fingerprint = self._fingerprint(policy)
        if self._data is None or self._data[0] != fingerprint:
            self._data = fingerprint, policy.open_data(self.folder, self._database)
        return self._data[1]

    def _fingerprint(self, policy: Policy) -> str:
        return digest([file_stamps(self.folder), self._database.version, policy.exposed_columns, policy.opted_out])

    def _offer_sources(self, contract: Contract) -> None:
        """Keep agent-written sources where the steward can read them and decide."""
        for method in contract.analyses.values():
            if isinstance(method, Dynamic):
                self._store.put("offered source", method.source_digest, method.model_dump_json().encode())
                self._store.commit()

    def _refuse(self, reason: str, by_policy: bool = False) -> m.Refused:
        try:
            self._end_release()
            self._store.log.append("refused", reason=reason)
        except (OSError, UserError):
            reason += " Its log could not be written either."
        return m.Refused(reason=reason, by_policy=by_policy)

    def _end_release(self) -> None:
        release, self._release = self._release, None
        try:
            if release:
                release.close()
        finally:
            self._store.close()
            self._releasing.release(force=True)


def _version_of(message: bytes) -> str:
    try:
        return str(from_json(message)["version"])
    except (ValueError, KeyError, TypeError):
        return __version__
