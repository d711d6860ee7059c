import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from studies import people


@pytest.mark.slow
def test_an_agent_proposes_revises_and_reads_but_cannot_approve(cli, sites, tmp_path):
    federation, runs = sites(people().rename(columns={"years": "age"})), tmp_path / "runs"
    federation.policy("s2", allowed_models=[])
    arguments = ["-m", "biobank_agent", "mcp", "--sites-root", str(federation.root), "--output-root", str(runs)]

    async def play():
        async with Client(
            StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        ) as client:

            async def call(tool, /, **given):
                reply = await client.call_tool(f"study.{tool}", given)
                return reply.content[0].text if reply.is_error else reply.structured_content

            names = {tool.name.removeprefix("study.") for tool in (await client.list_tools()).tools}
            assert names == {"sites", "methods", "propose", "revise", "status", "results"}
            held = await call("sites", search="marker")
            assert [[column["name"] for column in site["columns"]] for site in held["sites"]] == [["marker"]] * 2
            assert list(held["declined"]) == ["s2"]
            assert "covariates" in (await call("methods", tool="cox"))["properties"]

            assert [variable["name"] for variable in held["variables"]] == ["marker"]
            assert "coxph(Surv(" in (await call("methods"))["script"]
            assert "Did you mean marker?" in await call("propose", question="mean(markr)")
            assert not runs.exists()

            proposed = await call("propose", question="median(marker)")
            study, script = proposed["study"], proposed["script"].replace("median(", "mean(")
            assert "no site s2" in await call("revise", study=study, script=f"sites: [s0, s2]\n{script}")
            assert "mean(marker, na.rm = TRUE)" in (await call("revise", study=study, script=script))["review"]
            assert "age is above 50" in (await call("revise", study=study, guidance="only people over 50"))["review"]
            contract = (await call("status", study=study, with_contract=True))["contract"]
            wider = contract | {"adapters": contract["adapters"] | {"s2": contract["adapters"]["s0"]}}
            assert "does not let mcp:agent" in await call("revise", study=study, contract=wider)
            claimed = await call("revise", study=study, contract=contract | {"status": "approved"})
            assert claimed["state"] == (await call("results", study=study))["state"] == "WAITING_FOR_APPROVAL"
            assert "no such study" in await call("results", study="../elsewhere")

            cli("approve-run", runs / study, "--decision", "approve", "--by", "tester", "--yes")
            return await call("results", study=study)

    results = asyncio.run(play())
    (result,) = results["analyses"].values()
    exact = federation.table.query("site != 's2' and age > 50").marker.mean()
    assert results["mode"] == "protected"  # an agent may not see the rows, even of the researcher's own folders
    assert 0 < abs(result["rows"][0]["mean"] - exact) < 1
