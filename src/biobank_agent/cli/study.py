"""The commands of a study."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from biobank_agent.cli.output import JsonOption, YesOption, command_group, emit, say, working
from biobank_agent.core.errors import UserError, require_extra

app = command_group("")

SitesRoot = Annotated[Path | None, typer.Option("--sites-root", help="A folder with one folder per site.")]
AdminKit = Annotated[Path | None, typer.Option(help="Your kit for a running federation, in place of --sites-root.")]
Output = Annotated[Path | None, typer.Option(help="A new folder for the run. By default, one in your home folder.")]
OutputFile = Annotated[Path, typer.Option("--output", help="A new file for the contract.")]
By = Annotated[str, typer.Option(help="Your name, for the approval.")]
Planner = Annotated[str, typer.Option(help="builtin, codex, or provider:model.")]
Consent = Annotated[bool, typer.Option("--consent", help="Let a model planner see the sites' profiles.")]
Purpose = Annotated[str | None, typer.Option(help="Why the study is done, for the sites' stewards.")]
Ethics = Annotated[str | None, typer.Option(help="The reference of its ethics approval.")]
MinCell = Annotated[int | None, typer.Option(min=3, max=1000, help="No count below this is released [default: 5].")]
Protected = Annotated[
    bool, typer.Option("--protected", help="Ask for protected results even where the sites would give exact ones.")
]
Guidance = Annotated[list[str] | None, typer.Option(help='Steer the planner, as in "only women over 50".')]
ScriptFile = Annotated[Path | None, typer.Option("--file", help="A study script, in place of a question.")]
Variables = Annotated[Path | None, typer.Option(help="A file of variables that are already harmonised.")]
Answers = Annotated[
    list[str] | None, typer.Option("--answer", metavar="QUESTION=CHOICE", help="Answer an open question.")
]


@app.command()
def demo(
    yes: YesOption = False,
    output: Output = None,
    ui: Annotated[bool, typer.Option("--ui", help="Open the console on them instead.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The console's port.")] = 8765,
    as_json: JsonOption = False,
) -> None:
    """Run a study on three synthetic sites."""
    from biobank_agent.study import demo

    say("The demo's sites and patients are synthetic.")
    say(
        "Like hospitals, they give only protected results: each number carries a little noise, which hides any one "
        "patient. On folders of your own, results are exact."
    )
    if ui:
        from biobank_agent.cli.console import serve_sites

        serve_sites(demo.demo_sites(), port)
    else:
        ask(demo.QUESTION, demo.demo_sites(), output, yes, as_json=as_json)


@app.command()
def demo_sites(folder: Path, as_json: JsonOption = False) -> None:
    """Write the demo's three synthetic sites to a new folder, to try other commands on."""
    from biobank_agent.study import demo

    demo.write_demo_sites(folder)
    emit(as_json, {"sites_root": str(folder)}, f"Wrote three synthetic sites to {folder}.")


@app.command()
def dummy_data(
    output: Annotated[Path, typer.Option(help="A new folder for the invented sites.")],
    sites_root: SitesRoot = None,
    admin_kit: AdminKit = None,
    rows: Annotated[
        int | None, typer.Option(min=20, max=10**6, help="People at each site. By default, about as many as it has.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other people.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Invent sites from the real sites' profiles alone, to rehearse a script on."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study import api

    with working("Inventing sites"), dialogue.connect(dialogue.place(sites_root, admin_kit)) as sites:
        left_out = api.dummy_data(sites, output, rows=rows, seed=seed)
    summary = f"Wrote invented sites to {output}. Each column is drawn on its own, so results on them mean nothing."
    emit(as_json, {"sites_root": str(output), "left_out": left_out}, "\n".join([*left_out, summary]))


@app.command()
def ask(
    question: Annotated[str, typer.Argument(help="What you want to know, in plain words or as R calls.")] = "",
    sites_root: SitesRoot = None,
    output: Output = None,
    yes: YesOption = False,
    file: ScriptFile = None,
    variables: Variables = None,
    admin_kit: AdminKit = None,
    by: By = "researcher",
    planner: Planner = "builtin",
    consent: Consent = False,
    purpose: Purpose = None,
    ethics_reference: Ethics = None,
    min_cell: MinCell = None,
    guidance: Guidance = None,
    answers: Answers = None,
    protected: Protected = False,
    as_json: JsonOption = False,
) -> None:
    """Plan, review, approve and run a study."""
    from biobank_agent.cli import dialogue

    sites = dialogue.place(sites_root, admin_kit)
    script = dialogue.script(question, file, variables)
    brief = dialogue.brief(
        question, script, planner, consent, purpose, ethics_reference, min_cell, guidance, answers, protected, by
    )
    dialogue.conduct(brief, sites, output, yes, as_json)


@app.command()
def plan(
    output: OutputFile,
    question: Annotated[str, typer.Option(help="What you want to know, in plain words or as R calls.")] = "",
    file: ScriptFile = None,
    variables: Variables = None,
    sites_root: SitesRoot = None,
    admin_kit: AdminKit = None,
    planner: Planner = "builtin",
    consent: Consent = False,
    purpose: Purpose = None,
    ethics_reference: Ethics = None,
    min_cell: MinCell = None,
    guidance: Guidance = None,
    answers: Answers = None,
    protected: Protected = False,
    as_json: JsonOption = False,
) -> None:
    """Turn a question or a script into a proposed contract."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study import api

    script = dialogue.script(question, file, variables)
    brief = dialogue.brief(
        question, script, planner, consent, purpose, ethics_reference, min_cell, guidance, answers, protected
    )
    with working("Planning"), dialogue.connect(dialogue.place(sites_root, admin_kit)) as sites:
        contract = api.plan_brief(brief, sites, output.with_suffix(".prompts"))
    api.save(contract, output)
    emit(as_json, contract.as_document(), dialogue.plan_summary(contract, output))


@app.command()
def review(file: Path, sites_root: SitesRoot = None, admin_kit: AdminKit = None, as_json: JsonOption = False) -> None:
    """Show a contract in words, with each site's support for it."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study import api

    place, contract = dialogue.place(sites_root, admin_kit), api.load(file)
    with working("Asking the sites"), dialogue.connect(place) as sites:
        found = api.review(contract, sites)
    emit(as_json, found.model_dump() | {"approvable": found.approvable}, found.as_text())
    if found.blockers:
        raise UserError(f"{file} cannot be approved. {' '.join(found.blockers)}")


@app.command()
def approve(
    file: Path,
    by: By,
    output: OutputFile,
    yes: YesOption = False,
    sites_root: Annotated[Path | None, typer.Option(help="Also have these sites check the contract.")] = None,
    days: Annotated[float, typer.Option(min=0, max=3650, help="How long the approval lasts.")] = 30,
    as_json: JsonOption = False,
) -> None:
    """Read a proposal and sign it."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study import api

    contract = api.load(file)
    shown = api.review(contract, sites_root)
    say(shown.as_text())
    if shown.approvable:
        dialogue.confirm(yes)
    approved = api.approve(contract, by=by, shown=shown, days=days)
    api.save(approved, output)
    emit(as_json, approved.as_document(), f"Approved contract: {output}")


@app.command()
def run(
    contract: Annotated[Path, typer.Option(help="An approved contract.")],
    output: Annotated[Path, typer.Option(help="A new folder for the run.")],
    sites_root: SitesRoot = None,
    engine: Annotated[
        Literal["embedded", "nvflare"] | None, typer.Option(help="With --sites-root, nvflare uses its simulator.")
    ] = None,
    admin_kit: AdminKit = None,
    as_json: JsonOption = False,
) -> None:
    """Run an approved contract."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study import api

    sites, approved = dialogue.place(sites_root, admin_kit, engine), api.load(contract)
    approved.check_approved()
    with working("Running the study"), dialogue.new_study(sites, output) as coordinator:
        coordinator.run.submit_proposal(approved)
        api.require_completed(coordinator.drive())
    dialogue.show_outcome(coordinator.run, as_json)


@app.command()
def resume(run: Path, by: By = "researcher", yes: YesOption = False, as_json: JsonOption = False) -> None:
    """Go on with a study whose process was cut off."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study.coordinator.run_folder import RunFolder

    folder = RunFolder.open(run)
    dialogue.resume(folder, by, yes)
    dialogue.show_outcome(folder, as_json)


@app.command()
def variables(
    study: Annotated[Path, typer.Argument(help="A run's folder, or a contract.")],
    output: Annotated[Path, typer.Option(help="A new YAML file.")],
    as_json: JsonOption = False,
) -> None:
    """Save a study's variables, with each site's mappings, for later studies to use."""
    from biobank_agent.study import api

    names = api.save_variables(study, output)
    emit(as_json, {"file": str(output), "variables": names}, f"Saved {', '.join(names)} to {output}.")


@app.command()
def approve_run(
    run: Path,
    decision: Annotated[Literal["approve", "reject", "revise"], typer.Option()],
    by: By,
    reason: Annotated[str, typer.Option(help="Why it is rejected, or what to revise.")] = "",
    file: Annotated[Path | None, typer.Option("--file", help="For a revision: the whole script, as edited.")] = None,
    answers: Answers = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Decide on a study that is waiting for approval."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study.coordinator.run_folder import RunFolder

    folder = RunFolder.open(run)
    script = dialogue.script("", file, None) if file else None
    dialogue.decide_waiting(folder, decision, by, reason, dialogue.parse_answers(answers), script, yes)
    dialogue.take_up(folder)
    dialogue.show_outcome(folder, as_json)


@app.command()
def verify(run: Path, as_json: JsonOption = False) -> None:
    """Check a run's digests, checksums and audit chain, and the sites' signatures on its results."""
    from biobank_agent.study.coordinator import verification

    found = verification.verify(run)
    sealer = "your key" if found.sealed_by_you else f"the key {found.sealed_by_key}"
    lines = [
        f"Verified: {found.files} files and {found.audit_entries} log entries are unchanged. "
        f"Approved by {found.approved_by}; sealed with {sealer}."
    ]
    lines += [f"The results are signed by {site}, with the key {key}." for site, key in found.site_keys.items()]
    if found.mode:
        lines.append(f"They are {found.mode} results.")
    if not found.site_keys:
        lines.append("No site has signed the results: the run is from before sites did.")
    emit(as_json, found, "\n".join(lines))


@app.command()
def tools(
    schema: Annotated[bool, typer.Option("--schema", help="Print the contract's JSON Schema.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the statistical methods."""
    from biobank_agent.study.contract import Contract
    from biobank_agent.study.methods.registry import describe_tools

    listing: dict[str, Any] = describe_tools()
    lines = []
    for name, tool in listing.items():
        lines += [f"{name} v{tool['version']}", f"  {tool['summary']}", f"  {', '.join(tool['parameters'])}"]
        lines += [f"    {call}" for call in tool["calls"]]
    emit(as_json or schema, Contract.model_json_schema() if schema else {"tools": listing}, "\n".join(lines))


@app.command()
def key(as_json: JsonOption = False) -> None:
    """Print your public key, for a steward to list."""
    from biobank_agent.core.approvals import own_key

    emit(as_json, {"key": own_key().public}, own_key().public)


@app.command()
def mcp(
    sites_root: SitesRoot = None,
    admin_kit: AdminKit = None,
    output_root: Annotated[Path | None, typer.Option(help="The folder of runs. By default, in your home.")] = None,
    agent: Annotated[str, typer.Option(help="Sites' allowed_models must allow mcp:AGENT.")] = "agent",
) -> None:
    """Let an agent see what sites hold, propose studies and read results, over MCP. No tool approves."""
    require_extra("mcp", "mcp", "The MCP server")
    from functools import partial

    from mcp.server import MCPServer

    from biobank_agent.cli import dialogue
    from biobank_agent.core.home import home
    from biobank_agent.study.mcp_tools import StudyTools

    sites, root = dialogue.place(sites_root, admin_kit), (output_root or home("runs")).resolve()
    server: MCPServer[None] = MCPServer("biobank-agent-study")
    StudyTools(root, f"mcp:{agent}", partial(dialogue.create, sites), partial(dialogue.connect, sites)).register(server)
    server.run()
