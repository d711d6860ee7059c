"""`biobank-agent trials`."""

import gc
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from biobank_agent.cli import study
from biobank_agent.cli.output import JsonOption, YesOption, command_group, emit, say, working
from biobank_agent.core.errors import UserError, require_extra

if TYPE_CHECKING:
    from biobank_agent.trials.api import Criteria, Search, Session

app = command_group("Verified trial and paper evidence, and eligibility criteria that run.")


class Http(StrEnum):
    live = "live"
    record = "record"
    replay = "replay"


HttpOption = Annotated[Http, typer.Option(help="Ask the sources; ask them and keep the answers; or use kept answers.")]
CacheOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Where answers and corrections are kept.")]
ModelOption = Annotated[str | None, typer.Option(help="codex or provider:model. Without it, no model is used.")]
HtmlOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a printable evidence sheet.")]
HostsOption = Annotated[list[str] | None, typer.Option(help="A host to fetch from although it is not public.")]
ForceOption = Annotated[bool, typer.Option("--force-criteria", help="Overwrite saved criteria and their corrections.")]
Condition = Annotated[str, typer.Argument(help="Such as 'type 2 diabetes'. It is sent to ClinicalTrials.gov.")]
OutcomeOption = Annotated[list[str] | None, typer.Option(help="Rank trials with this endpoint higher. Repeatable.")]
StatusOption = Annotated[list[str] | None, typer.Option(help="Only this status, such as recruiting. Repeatable.")]
PhaseOption = Annotated[list[str] | None, typer.Option(help="Only this phase, such as 3. Repeatable.")]
PlaceOption = Annotated[str, typer.Option(help="Only trials with a site in this city, state or country.")]
LimitOption = Annotated[int, typer.Option(help="How many candidates to show.")]
AnyOption = Annotated[bool, typer.Option("--any-intervention", help="Count devices, procedures and the like too.")]


def open_session(http: Http, cache: Path | None) -> "Session":
    from biobank_agent.trials.session import Session

    return Session(http.value, cache)


def _items(values: list[str] | None) -> list[str]:
    return [item for value in values or [] for item in value.split(",") if item.strip()]


def _filters(status: list[str] | None, phase: list[str] | None, place: str, limit: int, every: bool) -> dict[str, Any]:
    filters: dict[str, Any] = {"statuses": _items(status), "phases": _items(phase), "place": place}
    return filters | {"limit": limit, "drugs_only": not every}


def _write_sheet(path: Path, search: "Search | None", checklists: "list[Criteria]") -> None:
    from biobank_agent.core.files import write_atomic
    from biobank_agent.trials.sheet import render_sheet

    write_atomic(path, render_sheet(search, checklists))
    say(f"Wrote {path}")


def _checklists(found: "Search", session: "Session") -> "list[Criteria]":
    from biobank_agent.trials import api

    records = api.trials([each.nct_id for each in found.candidates], session=session)
    return [api.criteria(record, session=session) for record in records]


@app.command()
def search(
    condition: Condition,
    outcome: OutcomeOption = None,
    status: StatusOption = None,
    phase: PhaseOption = None,
    place: PlaceOption = "",
    limit: LimitOption = 10,
    any_intervention: AnyOption = False,
    seed_fake: Annotated[bool, typer.Option("--seed-fake", help="Add NCT99999999, to see it struck.")] = False,
    model: ModelOption = None,
    html: HtmlOption = None,
    http: HttpOption = Http.live,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank a condition's trials, showing only what passes verification."""
    from biobank_agent.trials import api, text

    session = open_session(http, cache)
    with working("Searching and verifying"):
        filters = _filters(status, phase, place, limit, any_intervention)
        found = api.search(condition, outcome or (), **filters, model=model, seed_fake=seed_fake, session=session)
    if html:
        _write_sheet(html, found, _checklists(found, session))
    emit(as_json, found, text.of_search(found))


@app.command()
def verify(
    claims: Annotated[Path, typer.Argument(help="A JSON list of {nct_id, intervention, phase, status, pmids}.")],
    http: HttpOption = Http.live,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check claims about trials against ClinicalTrials.gov and PubMed."""
    from biobank_agent.core.documents import read_plain
    from biobank_agent.trials import api, text

    with working("Verifying"):
        result = api.verify(read_plain(claims), session=open_session(http, cache))
    emit(as_json, result, text.of_verification(result))


@app.command()
def criteria(
    nct: Annotated[str | None, typer.Argument(help="A trial's id.")] = None,
    file: Annotated[Path | None, typer.Option("--text", help="A file of eligibility text, in place of an id.")] = None,
    save: Annotated[bool, typer.Option("--save", help="Write the file in which a reviewer corrects them.")] = False,
    force: ForceOption = False,
    model: ModelOption = None,
    html: HtmlOption = None,
    http: HttpOption = Http.live,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn eligibility criteria into a checklist, with a rule for each line that is wholly understood."""
    from biobank_agent.trials import api, text

    if (nct is None) == (file is None) or (file and (save or force)):
        raise typer.BadParameter("Give a trial's id or --text FILE. Only an id's criteria can be saved.")
    if file:
        try:
            found = api.criteria_from_text(file.read_text(encoding="utf-8-sig"), model=model)
        except UnicodeDecodeError:
            raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    else:
        session = open_session(http, cache)
        (trial,) = api.trials([nct or ""], session=session)
        if save or force:
            path, written = api.save_criteria(trial, force=force, model=model, session=session)
            say(f"Saved {path}" if written else f"Kept {path}. To overwrite it, pass --force-criteria.")
            model = None if written else model
        found = api.criteria(trial, model=model, session=session)
    if html:
        _write_sheet(html, None, [found])
    emit(as_json, found, text.of_criteria(found))


@app.command()
def match(
    facts: Annotated[Path, typer.Argument(help="A YAML or JSON file of one person's facts. It is never sent.")],
    condition: Annotated[str, typer.Argument(help="Its open trials are checked. Only these words are sent.")] = "",
    trial: Annotated[
        list[str] | None, typer.Option(metavar="NCT", help="Check this trial instead. Repeatable.")
    ] = None,
    limit: Annotated[int, typer.Option(help="How many of a condition's trials to show.")] = 5,
    http: HttpOption = Http.live,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check one person against trials, on this computer: each line is met, not met or unknown."""
    from biobank_agent.trials import api, matching
    from biobank_agent.trials.facts import read_facts_file
    from biobank_agent.trials.match_text import of_matches

    if bool(condition) == bool(trial):
        raise typer.BadParameter("Give a condition, or --trial NCT.")
    gc.disable()  # hundreds of records are read once and held to the end: there is nothing to collect
    known, session = read_facts_file(facts), open_session(http, cache)
    with working("Checking"):
        if trial:
            records = api.trials(_items(trial), session=session)
            found = matching.match_trials(known, records, "", len(records), session)
        else:
            found = matching.match_condition(known, condition, limit=limit, session=session)
    emit(as_json, found, of_matches(found))


@app.command()
def page(
    url: Annotated[str, typer.Argument(help="A public http or https address.")],
    model: ModelOption = None,
    allow_host: HostsOption = None,
    http: HttpOption = Http.live,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read a web page as untrusted data, and flag planted instructions."""
    from biobank_agent.trials import api, text

    found = api.page(url, model=model, allow_hosts=allow_host or (), session=open_session(http, cache))
    emit(as_json, found, text.of_page(found))


@app.command()
def record(
    condition: Condition,
    outcome: OutcomeOption = None,
    status: StatusOption = None,
    phase: PhaseOption = None,
    place: PlaceOption = "",
    limit: LimitOption = 10,
    any_intervention: AnyOption = False,
    force: ForceOption = False,
    model: ModelOption = None,
    http: HttpOption = Http.record,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Keep a search, its trials, papers and criteria, to replay with no network."""
    from biobank_agent.trials import api

    session = open_session(Http.replay if http is Http.replay else Http.record, cache)
    with working("Recording"):
        filters = _filters(status, phase, place, limit, any_intervention)
        found = api.search(condition, outcome or (), **filters, seed_fake=True, session=session)
        ids = [each.nct_id for each in found.candidates]
        records = api.trials(ids, session=open_session(Http.replay, cache))
        saved = [api.save_criteria(each, force=force, model=model, session=session) for each in records]
    kept = [path.name for path, written in saved if not written]
    unchecked = [reason for claim in found.blocked if claim.verdict == "unverifiable" for reason in claim.reasons]
    lines = [f"Recorded {len(ids)} trials in {session.cache}. Repeat the search with --http replay."]
    lines += [f"Kept {', '.join(kept)}. To overwrite them, pass --force-criteria."] if kept else []
    notes = found.notes + unchecked
    emit(as_json, {"cache": session.cache, "trials": ids, "kept": kept, "notes": notes}, "\n".join(lines + notes))


@app.command()
def demo(html: HtmlOption = None, as_json: JsonOption = False) -> None:
    """Search, strike a fake trial, read criteria and catch a planted page: offline, on invented records."""
    from biobank_agent.trials import api, text
    from biobank_agent.trials import demo as invented

    session = invented.demo_session()
    found = api.search(invented.CONDITION, [invented.OUTCOME], seed_fake=True, session=session)
    checklists = _checklists(found, session)
    planted = api.page(invented.PAGE_URL, allow_hosts=[invented.HOST], resolver=invented.demo_resolver, session=session)
    if html:
        _write_sheet(html, found, checklists)
    parts = [text.of_search(found), text.of_criteria(checklists[0]), text.of_page(planted)]
    emit(as_json, {**dict(found), "criteria": checklists[0].criteria, "page": planted}, "\n\n".join(parts))


@app.command()
def mcp(
    model: ModelOption = None, allow_host: HostsOption = None, http: HttpOption = Http.live, cache: CacheOption = None
) -> None:
    """Serve search, verify, criteria and page as MCP tools on standard input and output."""
    require_extra("mcp", "mcp", "The MCP server")
    from mcp.server import MCPServer

    from biobank_agent.trials.mcp_tools import register

    server: MCPServer[None] = MCPServer("biobank-agent-trials")
    register(server, open_session(http, cache), model=model, allow_hosts=allow_host or ())
    server.run()


@app.command()
def feasibility(
    nct_id: str,
    sites_root: study.SitesRoot = None,
    output: study.Output = None,
    yes: YesOption = False,
    loosen: Annotated[list[str] | None, typer.Option(help='Also count the gain, as in "age to 75".')] = None,
    admin_kit: study.AdminKit = None,
    by: study.By = "researcher",
    purpose: study.Purpose = None,
    ethics_reference: study.Ethics = None,
    min_cell: study.MinCell = None,
    protected: study.Protected = False,
    answers: study.Answers = None,
    demo: Annotated[bool, typer.Option("--demo", help="Use the invented trials, such as NCT99900005.")] = False,
    http: HttpOption = Http.live,
    cache: CacheOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count, as a study, how many of the sites' patients could join a trial."""
    from biobank_agent.cli import dialogue
    from biobank_agent.study.planning.inputs import Registry
    from biobank_agent.trials import records

    question = f"How many of our patients could join {records.nct_id(nct_id)}?"
    guidance = [f"loosen {each}" for each in loosen or []]
    brief = dialogue.brief(
        question, None, "builtin", False, purpose, ethics_reference, min_cell, guidance, answers, protected, by
    )
    registry = Registry(http="demo" if demo else http.value, cache=cache and cache.resolve())
    sites = dialogue.place(sites_root, admin_kit)
    dialogue.conduct(brief.model_copy(update={"registry": registry}), sites, output, yes, as_json)
