"""Wrong arguments and a failing computer give a reason, and lose nothing."""

import copy
import random
import resource
from contextlib import suppress

import pytest
from desks import WEAKNESS, approve, brief_of
from stdio_desk import Refused, connected

from biobank_agent.core.errors import UserError
from biobank_agent.desk.records import Observation
from biobank_agent.desk.server import DeskServer

ROUNDS, SEED = 150, 0
ODD = [None, "", " ", "\0", "(", "~nobody/x", "rs0", "1:0:A:T", "Z:1:A:T", "1:5:A:A", "rs" + "9" * 40, "²", "\u202e"]
ODD += ["HP:0000001", "0001-01-01", -1, 10**30, 1.5, True, [], [None], {}, {"": {}}]


def with_one_odd_value(arguments, draw):
    holder = changed = copy.deepcopy(arguments)
    while True:
        key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or draw.random() < 0.1:
            holder[key] = draw.choice(ODD)
            return changed
        holder = holder[key]


def test_odd_arguments(desk, approved):
    (evidence,) = approved.round("genomi.clinvar.screen")
    claim = {"statement": "1:1500:C:T may matter.", "evidence_record_ids": [evidence["id"]]}
    fact = WEAKNESS | {"modality": "condition", "hpo_id": "HP:0001324", "observed_on": "2020-01-01", "value": "3"}
    calls = [
        (lambda given: approved.round(("genomi.variant.resolve", given)), {"variant": "1:1500:C:T"}),
        (lambda given: approved.round(("genomi.clinvar.screen", given)), {"genes": ["DEMO1"]}),
        (lambda given: approved.round(("investigation.register_hypothesis", given)), claim),
        (lambda given: approved.round((name, given)), (request := approved.gene_request("DEMO1"))[1]),
        (lambda given: approved.inspect_investigation(**given), {"record_id": evidence["id"], "offset": 0}),
        (lambda given: approved.submit_brief(brief=given), brief_of(claim, change_summary="None.")),
        (lambda given: approved.observe(given).get("portal_url") and approve(desk), fact),
        (lambda given: approved.send("genomi_import_genome", given), {"path": "none", "sample": "S"}),
        (lambda given: approved.send("genomi_find_phenotype_terms", given), {"phrases": ["weak"]}),
    ]
    draw, name = random.Random(SEED), request[0]
    for _ in range(ROUNDS):
        call, arguments = draw.choice(calls)
        with suppress(UserError):
            call(with_one_odd_value(arguments, draw))
        if approved.inspect_investigation()["current_round"]["reports_awaited"]:
            approved.report()
    assert approved.round("genomi.phenotype.rank_genes")[0]["items"][0]["name"] == "DEMO1"


def test_a_full_disk_is_explained_and_the_desk_carries_on(desk, approved):
    limits, fact = resource.getrlimit(resource.RLIMIT_FSIZE), WEAKNESS | {"label": "Cramps"}
    with connected(DeskServer(desk)) as agent:
        agent.begin()
        approve(desk)
        resource.setrlimit(resource.RLIMIT_FSIZE, (desk.store.log.path.stat().st_size, limits[1]))
        try:
            with pytest.raises(Refused, match="disk has room"):
                agent.plan("investigation.project_profile")
            with pytest.raises(Refused, match="File too large"):
                agent.observe(fact)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        agent.observe(fact)
    with desk.store.transaction():
        assert [each.label for each in desk.store.all(Observation)].count("Cramps") == 1


@pytest.mark.parametrize("symbol", ["DEMO2", "demo2", "Demo2"])
def test_a_gene_that_the_question_names_is_open_however_it_is_typed(desk, agent, symbol):
    agent.begin({"modality": "other", "label": "Curious"}, question=f"What about {symbol}?")
    approve(desk)
    assert agent.round(agent.gene_request("DEMO2"))[0]["items"]
    with pytest.raises(UserError, match="not tied"):
        agent.plan(agent.gene_request("DEMO1"))
