"""Tools and the patient's acts in any order, beside a separate account of what has been approved."""

import json
import shutil
from collections import Counter

from desks import BOARD, Agent, brief_of, onboard, patient_and_key
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from biobank_agent.core.errors import UserError
from biobank_agent.desk import profile
from biobank_agent.desk.arguments import NewObservation
from biobank_agent.desk.desk import Desk
from biobank_agent.desk.records import Context, Evidence, Work
from biobank_agent.genome import api as genomes

REQUESTS = ["investigation.project_profile", "genomi.clinvar.screen", "genomi.phenotype.rank_genes"]
SECTIONS = [None, "profile", "board", "requests", "evidence", "hypotheses", "gaps", "reports", "briefs"]


def test_nothing_private_is_read_without_a_live_approval(genome, home, other_genome, monkeypatch):
    demo_id, other_id = genomes.selected_id(), genomes.import_genome(other_genome).id
    monkeypatch.setattr(Desk, "portal", property(lambda desk: type("Portal", (), {"link": "", "link_to": str})))
    reached = Counter()

    class Machine(RuleBasedStateMachine):
        """Every private text holds SECRET, and each fact has a number of its own."""

        def __init__(self):
            super().__init__()
            shutil.rmtree(home / "desk", ignore_errors=True)
            self.selected = genomes.select_genome(demo_id).id
            self.desk = Desk(patience=60)
            onboard(self.desk.store)
            self.agent = Agent(self.send)
            self.allowed, self.facts, self.ids = {}, 0, []

        def teardown(self):
            self.desk.close()

        def send(self, name, arguments):
            try:
                reply = Agent.at(self.desk).send(name, arguments)
            except UserError as error:
                reply = {"refused": str(error)}
            text, allowed = json.dumps(reply), self.allowed.get(arguments.get("investigation_id"))
            live = allowed and allowed["genome"] == self.selected
            reached["private" if "SECRET" in text else "live" if live else "closed"] += 1
            reached["genome"] += "1:1500" in text
            assert live or not any(word in text for word in ("SECRET", "1:1500", "DEMO", "Muscle weakness")), text
            if live:
                assert all(f"fact {n}." in allowed["facts"] for n in range(self.facts) if f"fact {n}." in text), text
                assert allowed["unrelated"] or "2:1200" not in text
                assert self.selected == demo_id or "DEMO1" not in text
            return reply

        def fact(self):
            self.facts += 1
            return {
                "modality": "phenotype",
                "label": "Weak muscles",
                "original_wording": f"SECRET fact {self.facts - 1}.",
            }

        @initialize(approve=st.booleans())
        def begin(self, approve):
            for question in "SECRET one", "SECRET two":
                self.agent.id = self.send("genomilab.create_investigation", {"question": question})["investigation_id"]
                self.ids.append(self.agent.id)
                self.agent.observe(self.fact(), self.fact())
                self.agent.form_specialist_board(specialists=[each | {"task": "SECRET task"} for each in BOARD])
                self.agent.prepare_authorization()
                self.patient_decides(approve, False, approve)
                self.work(REQUESTS, True)

        @rule(which=st.integers(0, 1))
        def turn_to(self, which):
            self.agent.id = self.ids[which]
            self.send("genomilab.open_workspace", {})

        @rule(
            widen=st.sampled_from([{}, {}, {"use_selected_genome": True}, {"genomic_scope": {"genome": False}}]),
            agree=st.booleans(),
            hold_back=st.booleans(),
        )
        def prepare(self, widen, agree, hold_back):
            self.agent.prepare_authorization(**widen)
            if agree:
                self.patient_decides(True, hold_back, False)
            self.read_everything()

        @rule()
        def share_less_than_before(self):
            self.agent.prepare_authorization(purpose=f"After {self.facts} facts", use_selected_genome=True)
            self.patient_decides(True, True, False)
            for record in self.desk.store.all(Evidence, self.agent.id)[:3]:
                self.agent.inspect_investigation(record_id=record.id)

        @rule()
        def observe(self):
            self.agent.observe(self.fact())
            self.read_everything()

        @rule(requests=st.lists(st.sampled_from(REQUESTS), min_size=1, max_size=2), finish=st.booleans())
        def work(self, requests, finish):
            plan = [{"id": f"r{at}", "capability": name} for at, name in enumerate(requests)]
            tasks = [{"specialist_id": each["specialist_id"], "task": "SECRET task"} for each in BOARD]
            accepted = self.agent.submit_plan(
                focus_question="SECRET focus", specialist_assignments=tasks, requests=plan
            )
            self.agent.round_id = accepted.get("round_id", "round-0")
            replies = [self.agent.execute_request(request_id=each["id"]) for each in plan]
            if finish:
                self.agent.report()
                cited = [each["evidence"]["id"] for each in replies if "evidence" in each]
                self.agent.submit_brief(
                    brief=brief_of({"statement": "SECRET claim", "evidence_record_ids": cited}, change_summary="SECRET")
                )

        def read_everything(self):
            self.agent.check_request(request_id="r1")
            self.agent.inspect_investigation()
            works = self.desk.store.all(Work)
            for record in [*works[-12::3], *profile.current(self.desk.store)[-3:]]:
                self.agent.inspect_investigation(record_id=record.id)

        @rule(section=st.sampled_from(SECTIONS))
        def read(self, section):
            self.agent.inspect_investigation(section=section)

        @rule(by_patient=st.booleans())
        def revoke(self, by_patient):
            if by_patient:
                with self.desk.store.transaction():
                    self.desk.authority.revoke(None, by="you")
                self.allowed.clear()
            else:
                self.agent.revoke_authorization()
                self.allowed.pop(self.agent.id, None)
            self.read_everything()

        @rule(how=st.sampled_from(["initialize", "restart", "another process"]))
        def new_session(self, how):
            if how == "initialize":
                self.desk.leave()
            elif how == "restart":
                self.desk.close()
                self.desk = Desk(patience=60)
            else:
                other = Desk()
                other.join("Another agent")
                other.close()
            self.allowed.clear()
            self.read_everything()

        @rule()
        def change_genome(self):
            self.selected = other_id if self.selected == demo_id else demo_id
            self.send("genomi.select_genome", {"genome_id": self.selected})
            self.read_everything()

        @rule()
        def patient_adds_a_fact(self):
            with self.desk.store.transaction():
                profile.record(self.desk.store, NewObservation(**self.fact()), None, None)

        @rule(agree=st.booleans(), hold_back=st.booleans(), unrelated=st.booleans())
        def patient_decides(self, agree, hold_back, unrelated):
            with self.desk.store.transaction():
                for candidate in self.desk.authority.waiting(self.agent.id):
                    assert isinstance(candidate.asks, Context)
                    shown = candidate.asks.observations
                    kept = shown[:1] if hold_back and len(shown) > 1 else []
                    if not agree:
                        self.desk.authority.decline(candidate)
                        continue
                    self.desk.authority.approve(candidate, patient_and_key()[1], [each.id for each in kept], unrelated)
                    facts = " ".join(each.original_wording for each in shown if each not in kept)
                    self.allowed[self.agent.id] = {"facts": facts, "genome": self.selected, "unrelated": unrelated}

    run_state_machine_as_test(Machine, settings=settings(max_examples=12, stateful_step_count=20))
    assert min(reached["private"], reached["closed"], reached["genome"]) > 20, reached
