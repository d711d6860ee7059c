"""An agent's calls and the patient's acts in any order, beside a separate account of what is approved.

Each wording of a fact holds a marker of its own, such as zq7x. The agent repeats every marker that
it knows in all that it writes. The patient acts only through the portal's pages and forms.
"""

import json
import re
import shutil
from collections import Counter
from dataclasses import dataclass

from desks import BOARD, PASSPHRASE, Agent, brief_of, onboard, patient_and_key
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from starlette.testclient import TestClient

from biobank_agent.core.errors import UserError
from biobank_agent.desk import passphrase, profile
from biobank_agent.desk.desk import Desk
from biobank_agent.desk.portal.app import portal_app
from biobank_agent.desk.records import Board, Context, Observation, Work
from biobank_agent.desk.store import Store
from biobank_agent.genome import api as genomes

EXAMPLES, STEPS = 15, 20
MARKER = re.compile(r"zq\d+x")
REQUESTS = ["investigation.project_profile", "genomi.clinvar.screen"]
SECTIONS = ["profile", "board", "requests", "evidence", "reports", "briefs"]
ANSWERS = st.sampled_from(["as shown", "as shown", "all", "hold one back", "call one wrong", "decline"])
PLACE = st.integers(0, 5)


@dataclass
class Approval:
    markers: set
    genome: str
    reads_genome: bool
    unrelated: bool


class Machine(RuleBasedStateMachine):
    home = demo_id = other_id = other_path = reached = None

    def __init__(self):
        super().__init__()
        shutil.rmtree(self.home / "desk", ignore_errors=True)
        self.selected = genomes.select_genome(self.demo_id).id
        self.desk, self.portal_store = Desk(), Store()
        onboard(self.desk.store)
        self.patient = TestClient(portal_app(self.portal_store), headers={"Accept": "text/html"})
        self.patient.post("/sign-in", data={"passphrase": PASSPHRASE})
        self.agent, self.investigations = Agent(self.send), []
        self.fact_of = {}  # each marker's first marker
        self.facts = {}  # the patient's: first marker -> present marker
        self.kept_back, self.approvals = set(), {}
        self.knows, self.wrote = set(), set()  # of the present session

    def teardown(self):
        self.desk.close()
        self.portal_store.close()

    def stored(self, kind):
        with self.desk.store.transaction():
            return self.desk.store.all(kind)

    def send(self, name, arguments):
        approval = self.approvals.get(arguments.get("investigation_id"))
        live = approval and approval.genome == self.selected
        work = len(self.stored(Work))
        try:
            reply = Agent.at(self.desk).send(name, arguments)
        except UserError as error:
            reply = {"refused": str(error)}
        text = json.dumps(reply)
        shown = set(MARKER.findall(text))
        self.reached.update(facts=bool(shown), genome="1:1500" in text, closed=not live, removed="[removed]" in text)
        if not live:
            assert not shown and not re.search("SECRET|1:1500|DEMO", text), text
            assert len(self.stored(Work)) == work
            return reply
        shared = {self.fact_of[each] for each in approval.markers}
        earlier_wordings = {each for each in self.knows if self.fact_of[each] in shared}
        assert shown <= approval.markers | earlier_wordings | self.wrote, text
        assert "1:1500" not in text or (approval.reads_genome and self.selected == self.demo_id), text
        assert "2:1200" not in text or approval.unrelated
        self.knows |= shown
        return reply

    @invariant()
    def only_the_patient_changes_facts_and_genomes(self):
        with self.desk.store.transaction():
            assert {each.label for each in profile.current(self.desk.store)} == set(self.facts.values())
        assert genomes.selected_id() == self.selected and len(genomes.list_genomes()) == 2

    def wording(self, old=None):
        marker = f"zq{len(self.fact_of)}x"
        self.fact_of[marker] = self.fact_of[old.label] if old else marker
        fact = {"modality": "other", "label": marker, "original_wording": f"It is {marker}"}
        return fact | ({"supersedes_observation_revision_id": old.id} if old else {})

    def pick(self, place):
        with self.desk.store.transaction():
            facts = profile.current(self.desk.store)
        return facts[place % len(facts)] if facts else None

    def chatter(self):
        self.wrote |= self.knows
        return " ".join(["SECRET.", *(f"Of {each}." for each in sorted(self.knows))])[:700]

    @initialize(answers=st.tuples(ANSWERS, ANSWERS))
    def begin(self, answers):
        for number, answer in enumerate(answers):
            told = [self.wording(), self.wording()]
            self.knows.update(each["label"] for each in told)
            board = [each | {"task": self.chatter()} for each in BOARD]
            question = {"question": f"SECRET {number}: is it DEMO1?", "observations": told, "specialists": board}
            self.agent.id = self.send("genomilab_create_investigation", question)["investigation_id"]
            self.investigations.append(self.agent.id)
            self.agent.prepare_authorization()
            self.patient_answers(answer, 1, number == 1)
            self.agent_works(REQUESTS, True)

    @rule(which=st.integers(0, 1))
    def agent_turns_to(self, which):
        self.agent.id = self.investigations[which]
        self.send("genomilab_open_workspace", {})

    @rule(what=st.sampled_from(["renewal", "renewal", "everything", "no genome"]), answer=st.none() | ANSWERS, at=PLACE)
    def agent_asks(self, what, answer, at):
        with self.desk.store.transaction():
            everything = [each.id for each in profile.current(self.desk.store)]
        asked = {
            "everything": {"observation_revision_ids": everything},
            "no genome": {"genomic_scope": {"genome": False}},
        }
        self.agent.prepare_authorization(use_selected_genome=True, **asked.get(what, {}))
        if answer:
            self.patient_answers(answer, at, False)
        self.agent_reads()

    @rule(corrects=st.booleans(), answer=st.none() | ANSWERS, at=PLACE)
    def agent_suggests(self, corrects, answer, at):
        told = self.wording(self.pick(at) if corrects else None)
        if "refused" not in self.agent.observe(told):
            self.knows.add(told["label"])
        if answer:
            self.patient_answers(answer, -1, False)
        self.agent_reads()

    @rule(requests=st.lists(st.sampled_from(REQUESTS), min_size=1, max_size=2), finish=st.booleans())
    def agent_works(self, requests, finish):
        plan = [{"id": f"r{at}", "capability": name} for at, name in enumerate(requests)]
        tasks = [{"specialist_id": each["specialist_id"], "task": self.chatter()} for each in BOARD]
        done = self.agent.submit_plan(
            focus_question="SECRET", specialist_assignments=tasks, requests=plan, execute=True
        )
        if finish:
            reports = [
                {"specialist_id": each["specialist_id"], "gaps": [{"statement": self.chatter()}]} for each in BOARD
            ]
            self.agent.record_specialist_report(round_id=done.get("round_id", "round-0"), reports=reports)
            cited = [each["evidence"]["id"] for each in done.get("results", ()) if "evidence" in each]
            claim = {"statement": self.chatter(), "evidence_record_ids": cited}
            self.agent.submit_brief(brief=brief_of(claim, change_summary=self.chatter()))

    @rule(section=st.sampled_from(SECTIONS))
    def agent_reads(self, section=None):
        self.agent.check_request()
        if "question" in self.agent.inspect_investigation() or section:
            self.agent.inspect_investigation(section=section)
            for record in [*self.stored(Work)[-24::2], *self.stored(Observation)[-6:], *self.stored(Board)]:
                self.agent.inspect_investigation(record_id=record.id)

    @rule(imports=st.booleans(), answer=st.sampled_from([None, "decline", "approve"]))
    def agent_asks_for_a_genome(self, imports, answer):
        wanted = self.other_id if imports or self.selected == self.demo_id else self.demo_id
        if imports:
            reply = self.send("genomi_import_genome", {"path": str(self.other_path)})
        else:
            reply = self.send("genomi_select_genome", {"genome_id": wanted})
        if answer and "portal_url" in reply:
            self.patient.post(reply["portal_url"], data={"decision": answer, "passphrase": PASSPHRASE})
            self.selected = wanted if answer == "approve" else self.selected
        self.agent_reads()

    @rule(how=st.sampled_from(["initialize", "restart", "another process"]), answer=st.none() | ANSWERS, at=PLACE)
    def new_session(self, how, answer, at):
        if how == "initialize":
            self.desk.leave()
        elif how == "restart":
            self.desk.close()
            self.desk = Desk()
        else:
            other = Desk()
            other.join("Another agent")
            other.close()
        self.approvals, self.knows, self.wrote = {}, set(), set()
        self.agent_reads()
        self.agent_asks("renewal", answer, at)

    @rule(by_patient=st.booleans())
    def access_is_ended(self, by_patient):
        if by_patient:
            self.patient.post("/revoke")
            self.approvals.clear()
        else:
            self.agent.revoke_authorization()
            self.approvals.pop(self.agent.id, None)
        self.agent_reads()

    @rule(corrects=st.booleans(), at=PLACE)
    def patient_writes(self, corrects, at):
        fact = self.wording(self.pick(at) if corrects else None)
        self.patient.post("/profile", data=fact).raise_for_status()
        self.facts[self.fact_of[fact["label"]]] = fact["label"]
        self.agent_reads()

    @rule(at=PLACE)
    def patient_withdraws(self, at):
        if fact := self.pick(at):
            self.patient.post("/profile/withdraw", data={"revision": fact.id}).raise_for_status()
            markers = {each for each, first in self.fact_of.items() if first == self.fact_of[fact.label]}
            del self.facts[self.fact_of[fact.label]]
            self.approvals = {name: each for name, each in self.approvals.items() if not each.markers & markers}
            self.knows, self.wrote = self.knows - markers, self.wrote - markers
            assert markers.isdisjoint(MARKER.findall(self.patient.get("/data/export").text))
            self.reached["withdrawn"] += 1
            self.agent_reads()

    @rule(answer=ANSWERS, at=PLACE, unrelated=st.booleans())
    def patient_answers(self, answer, at, unrelated):
        with self.desk.store.transaction():
            waiting = [each for each in self.desk.authority.waiting(self.agent.id) if isinstance(each.asks, Context)]
        if not waiting:
            return
        path = self.desk.link_to(waiting[0])
        page = self.patient.get(path).text
        rows = re.findall(r'name="share" value="([^"]*)"( checked)?>\s*<span><strong>(\w+)', page)
        for _, ticked, marker in rows:
            assert not (ticked and (self.agent.id, self.fact_of[marker]) in self.kept_back), marker
        picked = rows[at % len(rows)][0]
        share = {name for name, ticked, _ in rows if ticked or answer == "all"} - {picked if "hold" in answer else ""}
        wrong = [picked] if "wrong" in answer and f'name="wrong" value="{picked}"' in page else []
        form = {"decision": "decline" if answer == "decline" else "approve", "passphrase": PASSPHRASE}
        form |= {"share": list(share), "wrong": wrong} | ({"unrelated": "on"} if unrelated else {})
        if self.patient.post(path, data=form).is_error or answer == "decline":
            return
        approved = set()
        for name, _, marker in rows:
            fact = self.fact_of[marker]
            if name not in wrong and (name in share or fact not in self.facts):
                self.facts[fact] = marker
            if name in share and fact in self.facts:
                approved.add(self.facts[fact])
                self.kept_back.discard((self.agent.id, fact))
            else:
                self.kept_back.add((self.agent.id, fact))
        self.approvals[self.agent.id] = Approval(
            approved, self.selected, "may not read your genome" not in page, unrelated
        )


def test_the_agent_reads_and_changes_only_what_is_approved_now(genome, home, other_genome, monkeypatch):
    monkeypatch.setattr(Desk, "portal", property(lambda desk: type("Portal", (), {"link": "", "link_to": str})))
    key = patient_and_key()[1]
    monkeypatch.setattr(passphrase, "unlock", lambda *given: key)  # scrypt is slow
    given = {"home": home, "demo_id": genomes.selected_id(), "other_path": other_genome, "reached": Counter()}
    given["other_id"] = genomes.import_genome(other_genome).id
    machine = type("Desks", (Machine,), given)
    run_state_machine_as_test(machine, settings=settings(max_examples=EXAMPLES, stateful_step_count=STEPS))
    reached = given["reached"]
    assert min(reached[each] for each in ("facts", "genome", "closed", "removed", "withdrawn")) >= 5, reached
