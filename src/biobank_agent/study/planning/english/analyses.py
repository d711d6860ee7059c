"""From a clause whose mentions have their roles to the calls that answer it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf

from biobank_agent.cohorts.units import conversion, is_duration
from biobank_agent.study.language.formulas import Term, as_term, right_side
from biobank_agent.study.language.nodes import (
    SITE,
    Binary,
    Call,
    Name,
    Node,
    Number,
    Text,
    Unary,
    call,
    constant,
    joined,
)
from biobank_agent.study.language.printing import printed
from biobank_agent.study.methods.registry import METHODS
from biobank_agent.study.planning.columns.cutting import cuts_of
from biobank_agent.study.planning.columns.naming import slug
from biobank_agent.study.planning.columns.site_sources import ENDPOINTS
from biobank_agent.study.planning.english.lexicon import Entry
from biobank_agent.study.planning.english.mentions import Mentions, as_condition
from biobank_agent.study.planning.english.people import condition_of, everyone_but, exposures_of, included
from biobank_agent.study.planning.english.roles import Clause, Part, Role
from biobank_agent.study.planning.english.spans import Span
from biobank_agent.study.planning.english.wording import listed_stems, word_list
from biobank_agent.study.planning.findings import Lacking

Calls = Iterator[tuple[str, Call]]
"""Each with the id that it would like."""
_MOST_IN_A_TABLE = 12


@dataclass
class Outcome:
    name: str
    span: Span
    event: Node | None = None
    follow_up: Call | None = None
    time: Entry | None = None

    @property
    def entry(self) -> Entry:
        assert self.span.entry
        return self.span.entry


class Analyses:
    """`used` gathers the cues that the calls answer to. Any other that asks for something is flagged."""

    def __init__(self, clause: Clause, mentions: Mentions, earlier: "Analyses | None" = None) -> None:
        self.clause, self.mentions, self.earlier = clause, mentions, earlier
        self.lexicon, self.findings = mentions.lexicon, mentions.findings
        self.used: set[str | Span] = set()
        self.last_model: tuple[str, Call] | None = None
        self._set_absent_aside()
        self._choose_outcome_of_pair()
        exposures = exposures_of(clause)
        self.variables, self.groups = exposures.variables, exposures.groups
        filters = clause.playing(Role.FILTER)
        self.people = [*included(filters, mentions), *(condition_of([it], mentions) for it in exposures.shared)]
        if any("exclude" in part.cues for part in filters):
            self.used.add("exclude")
        if earlier and clause.has("their"):
            self.people = self.people or earlier.people
            if not (self.variables or self.groups):
                self.variables, self.groups = earlier.variables, earlier.groups
        self.covariates = [part.span for part in clause.playing(Role.COVARIATE)]
        self.modifiers = [part.span for part in clause.playing(Role.MODIFIER)]

    def calls(self) -> Calls:
        try:
            found = list(self._calls())
        except Lacking as lacking:
            self.findings.unavailable[lacking.concept] = lacking.reason
            return
        for id, node in found:
            if node.function != "validate" and self.people:
                node = node.with_argument("subset", joined("&", dict.fromkeys(self.people)))
            yield id, node
        if self.variables or self.groups or len(self.clause.playing(Role.OUTCOME)) > 1 or self.modifiers:
            self.used |= {"versus", "by", "affects", "depends", "effect_of", "associated_with", "more", "differs"}
        if self.groups or self.variables:
            self.used |= {"rest", "neither"}
        for extent, span in pairwise(self.clause.spans):  # "High BMI" as an exposure is BMI itself.
            if extent.cue == "extent" and _is_number(span) and span in self.variables:
                self.used.add(extent)
        for span in self.clause.spans:
            is_a_request = span.cue in METHODS or span.cue in word_list("binding_cues")
            if found and is_a_request and not {span, span.cue} & self.used:
                self.mentions.flag(span)
        if not (found or self.mentions.unread or self.findings.unavailable):
            self.mentions.flag(Span(self.clause.spans[0].start, self.clause.spans[-1].end))

    def _asks(self, *cues: str) -> bool:
        self.used.update(cues)
        return self.clause.has(*cues)

    def _set_absent_aside(self) -> None:
        """An outcome that no site records is listed as unavailable. Anything else is left out only by choice."""
        for part in self.clause.parts:
            entry = part.span.entry
            if entry and entry.is_absent and part.role == Role.OUTCOME:
                reason = (
                    "No site records its time or whether it happened." if part.span.is_timed else "No site records it."
                )
                self.findings.unavailable[entry.label] = reason
            elif entry and entry.is_absent:
                self.findings.assume(f"No site records {entry.label}.")
                self.mentions.flag(part.span)
        self.lacks_outcome = any(it.span.entry and it.span.entry.is_absent for it in self.clause.playing(Role.OUTCOME))
        self.clause.parts = [part for part in self.clause.parts if part.span.entry and not part.span.entry.is_absent]

    def _choose_outcome_of_pair(self) -> None:
        """In "the association between A and B", B is the outcome, unless A is more like one."""
        clause, pair = self.clause, self.clause.playing(Role.OUTCOME)
        if (
            len(pair) < 2
            or clause.playing(Role.EXPOSURE)
            or not (clause.is_of_kind("mutual") or clause.has("logistic", "cox"))
        ):
            return
        is_a_model = clause.playing(Role.COVARIATE) or clause.playing(Role.MODIFIER) or clause.is_of_kind("model")
        if all(_is_number(part.span) for part in pair) and not is_a_model:
            return

        def likeness(part: Part) -> float:
            entry = part.span.entry
            assert entry
            is_result = part.span.is_timed or entry.dead or entry in self.lexicon.endpoints or entry.is_one_of("result")
            is_given = entry.is_one_of("demographic") or entry.is_one_of("allocation")
            return 2 * bool(is_result) - is_given + 1.5 * (entry.is_number and not is_a_model)

        outcome = max(reversed(pair), key=likeness)
        for part in pair:
            part.role = Role.OUTCOME if part is outcome else Role.EXPOSURE

    def _calls(self) -> Calls:
        clause = self.clause
        spans = [part.span for part in clause.parts]
        if panel := next((span.entry for span in spans if span.entry and span.entry.is_panel), None):
            yield from self._of_panel(panel)
            return
        if self._asks("allele_frequencies"):
            for span in spans:
                if span.entry and isinstance(span.entry.node, Call) and span.entry.node.function == "copies":
                    yield (
                        "allele_frequencies",
                        call("allele_frequencies", replace(span.entry.node, function="variants")),
                    )
            return
        if self._asks("missingness_summary"):
            self.used |= {"cohort_sizes", "prevalence"}
            named = [it.span.entry for it in clause.playing(Role.OUTCOME)] or self._every_variable()
            yield from self._grouped("missing", call("missingness", _summed([it.node for it in named if it])))
            return
        self._ask_for_outcome()
        outcomes = self._outcomes()
        self._landmark(outcomes)
        if clause.has("model_validation") and not outcomes and self.earlier and self.earlier.last_model:
            return
        is_a_list = len(outcomes) > 2 and not any(it.follow_up for it in outcomes) and not clause.is_of_kind("summary")
        is_mixed = len(outcomes) > 2 and len({it.entry.is_number for it in outcomes}) > 1
        if self._asks("table_one") or (is_a_list and is_mixed and not (self.covariates or self.lacks_outcome)):
            self.used |= {"numeric_sufficient_statistics", "prevalence", "cohort_sizes", "categorical_contingency"}
            nodes = [self._term(it.span) for it in outcomes if not it.follow_up]
            nodes = nodes or [entry.node for entry in self._every_variable()]
            yield from self._grouped("table_one", call("table1", _summed(nodes)))
            outcomes = [it for it in outcomes if it.follow_up]
        elif (
            not outcomes and not self.lacks_outcome and (self._asks("cohort_sizes") or clause.has("describe", "share"))
        ):
            self.used.add("prevalence")
            yield from self._grouped("count", call("count"))
        numbers = [it for it in outcomes if _is_number(it.span) and not it.follow_up]
        is_a_model = self.covariates or self.modifiers or clause.is_of_kind("model")
        slopes = [span for span in self.variables if _is_number(span)]
        if not is_a_model and numbers and clause.is_of_kind("mutual") and len(numbers + slopes) > 1:  # type: ignore[operator]
            self.used |= {"correlation", "associated_with", "depends", "versus"}
            self.variables = [span for span in self.variables if span not in slopes]
            nodes = [self._term(span) for span in [*(it.span for it in numbers), *slopes]]
            arguments = nodes if len(nodes) == 2 else [_summed(nodes)]
            yield from self._grouped("correlation", call("cor.test", *arguments))
            outcomes = [it for it in outcomes if it not in numbers]
        for outcome in outcomes:
            has_slope = slopes and not clause.has("quarters", "halves", "federated_kaplan_meier")
            is_related = clause.is_of_kind("relation") and not (clause.has("by") and clause.has("compare"))
            is_effect = clause.is_of_kind("cause") and (len(self.variables) > 1 or outcome.follow_up)
            if is_a_model or (has_slope and is_related) or is_effect or clause.has("propensity_weighting"):
                yield from self._model(outcome)
            elif outcome.follow_up:
                yield from self._survival(outcome)
            else:
                yield from self._summary(outcome)

    def _ask_for_outcome(self) -> None:
        clause = self.clause
        if clause.playing(Role.OUTCOME) or self.lacks_outcome or clause.has("cohort_sizes", "table_one"):
            return
        mentioned = {part.span.entry for part in clause.parts}
        entries = [it for it in self.lexicon.entries if it.columns and it not in mentioned and len(it.levels) != 1]
        entries.sort(key=lambda it: (not (it.dead or it.is_one_of("result")), it.is_one_of("demographic")))
        labels = {it.name: it.label for it in entries[:_MOST_IN_A_TABLE] if it not in self.lexicon.endpoints.values()}
        if (self.variables or self.groups) and len(labels) > 1:
            name = self.mentions.choose(f"outcome.{clause.spans[0].start}", "Which is the outcome?", labels)
            clause.parts.append(Part(Span(0, 1, entry=self.lexicon.named[name]), []))

    def _every_variable(self) -> list[Entry]:
        mentioned = {part.span.entry for part in self.clause.parts}
        plain = (it for it in self.lexicon.entries if it.columns and it not in mentioned and len(it.levels) != 1)
        kept = [it for it in plain if it not in self.lexicon.clocks and not it.dead and len(it.levels) < 8]
        kept.sort(key=lambda entry: -len(entry.columns))
        self.findings.assume("No variables were named, so those that most sites record were taken.")
        return kept[:_MOST_IN_A_TABLE]

    def _outcomes(self) -> list[Outcome]:
        runs: list[list[Part]] = []
        parts = self.clause.playing(Role.OUTCOME)
        is_joint = self.clause.has("share") and any("have" in part.cues for part in parts)
        for part in parts:
            are_events = runs and all(as_condition(it.span) or it.span.is_timed for it in (part, runs[-1][-1]))
            is_one = "or" in part.joint or "also" in part.joint or not part.is_listed or is_joint
            if any(it.span.entry is part.span.entry and not part.span.condition for run in runs for it in run):
                continue
            if are_events and is_one and not self.clause.has("table_one"):
                runs[-1].append(part)
            else:
                runs.append([part])
        outcomes = [self._outcome(run) for run in runs]
        if self.clause.is_of_kind("survival") and not self.lacks_outcome and not any(it.follow_up for it in outcomes):
            raise Lacking("Survival", "The question names no event that has a time of follow-up.")
        return outcomes

    def _outcome(self, run: list[Part]) -> Outcome:
        span, clause = run[0].span, self.clause
        entry = span.entry
        assert entry
        outcome = Outcome(slug(entry.name), span)
        is_counted = clause.has("share", "prevalence", "logistic", "incidence_rate") or len(run) > 1
        if entry in self.lexicon.clocks and (clause.is_of_kind("survival") or entry.stems & listed_stems("censored")):
            if entry not in self.lexicon.endpoints.values() or clause.is_of_kind("survival"):
                return self._with_event(entry, span)
        if span.condition or (as_condition(span) and (is_counted or len(entry.levels) == 2 or entry.dead)):
            events = [replace(part, span=replace(part.span, is_timed=False)) for part in run]
            outcome.event = condition_of(events, self.mentions)
        elif len(entry.levels) == 2 and (clause.is_of_kind("model") or self.covariates or self.modifiers):
            outcome.event = entry.having(entry.levels[1:])
        is_asked = any(part.span.is_timed for part in run) or clause.is_of_kind("survival") or self._durations()
        is_plain = clause.has(
            "share",
            "prevalence",
            "logistic",
            "linear",
            "poisson",
            "table_one",
            "categorical_contingency",
            "cohort_sizes",
        )
        is_implied = entry in self.lexicon.endpoints and not is_plain and (self.variables or self.groups)
        is_implied = is_implied and len(clause.playing(Role.OUTCOME)) == len(run)
        if outcome.event and (is_asked or is_implied) and self.lexicon.times_of(entry):
            self._follow(outcome, run)
        return outcome

    def _follow(self, outcome: Outcome, run: list[Part]) -> None:
        endpoints = []
        for part in run:
            entry = part.span.entry
            assert entry
            times = {time.name: time for time in self.lexicon.times_of(entry)}
            if not times:
                raise Lacking(entry.label, "No site records the time until it.")
            labels = {name: time.label for name, time in times.items()}
            time = times[self.mentions.choose(f"time.{entry.name}", f"Which is the time to {entry.label}?", labels)]
            if entry not in self.lexicon.endpoints:
                self.findings.assume(f"{time.label} is taken as the time until {entry.label}, or else of censoring.")
            levels = part.span.levels if {*part.span.levels} <= {*entry.dead, *entry.present} else ()
            endpoints.append((time, entry.having(levels or entry.dead or entry.present)))
        outcome.time, outcome.event = endpoints[0][0], joined("|", (event for _, event in endpoints))
        time_node = outcome.time.node
        if len({time for time, _ in endpoints}) > 1:
            time_node = call("first_event", *(call("Surv", time.node, event) for time, event in endpoints))
        outcome.follow_up = call("Surv", time_node, outcome.event)
        labels = {row["status"]: row["label"] for row in ENDPOINTS.values()}
        outcome.name = slug(labels.get(outcome.entry.name, outcome.name))

    def _with_event(self, time: Entry, span: Span) -> Outcome:
        """For a time that is tied to no event."""
        events = [it for it in self.lexicon.entries if it.columns and 1 < len(it.levels) < 5]
        events.sort(key=lambda it: -len(it.stems & (time.stems | listed_stems("censored"))))
        options = {f"{it.name}:{level}": (it, level) for it in events[:4] for level in reversed(it.levels)}
        if not options:
            raise Lacking(time.label, "No site records whether it ended in an event.")
        labels = {id: f"{it.label}: {level}" for id, (it, level) in options.items()}
        entry, level = options[self.mentions.choose(f"event_of.{time.name}", f"What ends {time.label}?", labels)]
        event = entry.having([level])
        return Outcome(slug(time.name), span, event, call("Surv", time.node, event), time)

    def _durations(self) -> list[tuple[str, Span, str]]:
        """Each with the cue that it follows, and its unit. In "3- and 5-year", both are years."""
        found, unit = [], None
        spans = [span for span in self.clause.spans if span.cue not in ("filler", "in", "after", "for", "to", "of")]
        for at, span in reversed(list(enumerate(spans))):
            if span.cue == "amount" and span.limit:
                unit = span.limit.unit or unit
                if unit and is_duration(unit) and spans[at - 1].cue != "per":
                    found.append((spans[at - 1].cue if at else "", span, unit))
            elif span.cue not in ("and", "comma"):
                unit = None
        return found[::-1]

    def _times(self, time: Entry | None, *cues: str) -> list[float]:
        """Those after one of these cues, or else all that are left, in the unit of follow-up."""
        times = []
        for cue, span, unit in self._durations():
            change = conversion(unit, time.unit) if time and time.unit else None
            if change and span.limit and span not in self.used and (cue in cues or not cues):
                self.used |= {span, cue}
                times.append(float(f"{change.apply(span.limit.value):.6g}"))
        return times

    def _landmark(self, outcomes: list[Outcome]) -> None:
        deaths = (time for event, time in self.lexicon.endpoints.items() if event.dead)
        time = next(deaths, None) or next((it.time for it in outcomes if it.time), None)
        for landmark in self._times(time, "landmark"):
            assert time
            self.people.append(Binary(">", time.node, constant(landmark)))
            self.findings.assume(
                f"A landmark analysis: only those still followed after {landmark:g} {time.unit}s are included. "
                "Time is still counted from the start of follow-up."
            )

    def _group_conditions(self) -> list[Node]:
        conditions = [condition_of(group, self.mentions) for group in self.groups]
        if len(conditions) == 1 and self.clause.has("neither") and len(self.groups[0]) > 1:
            return [*conditions, joined("&", (everyone_but([part], self.mentions) for part in self.groups[0]))]
        if len(conditions) == 1 or (conditions and self.clause.has("rest")):
            conditions.append(joined("&", (everyone_but(group, self.mentions) for group in self.groups)))
        return conditions

    def _factor(self, span: Span) -> Node:
        entry = span.entry
        assert entry
        if not _is_number(span):
            return self._term(span)
        if entry.values and len(entry.values) <= 6:
            edges = entry.values[1:]
            levels = [*(f"{value:g}" for value in entry.values[:-1]), f"{entry.values[-1]:g} or more"]
        else:
            wanted = slice(0, 3) if self._asks("quarters") else slice(1, 2) if self._asks("halves") else None
            name = entry.concept.name if entry.concept else None
            edges, levels = cuts_of(name, self.lexicon.variables.holdings, wanted) if name else ([], [])
        if not edges:
            raise Lacking(f"Groups of {entry.label}", "Say where to cut it, as in: over 50 versus 50 or under.")
        self.findings.assume(f"The groups of {entry.label} are: {', '.join(levels)}.")
        return call("cut", entry.node, constant([-inf, *edges, inf]), labels=constant(levels), right=constant(False))

    def _grouped(self, id: str, node: Call, in_formula: bool = False) -> Calls:
        """Once for each variable that divides the people. `in_formula` puts it after a ~."""
        groups = call("list", *self._group_conditions()) if self.groups else None
        if len(self.variables) > 1:
            self.findings.assume("People are divided by each variable in turn.")
        divisions: list[Span | None] = [*self.variables]
        if not divisions or self._asks("also_overall"):
            divisions.insert(0, None)
        for span in divisions:
            factor = as_term(self._factor(span)) if span else None
            name = f"{id}_by_{slug(span.entry.name)}" if span and span.entry and (in_formula or divisions[1:]) else id
            if in_formula and (factor or node.function != "prevalence"):
                formula = Binary("~", node.positional[0], factor or Number(1))
                yield name, replace(node, positional=(formula,)).with_argument("by", groups)
            elif factor and groups:
                for condition in groups.positional:
                    yield name, node.with_argument("by", call("list", *self._crossed(condition, span, factor)))
            else:
                yield name, node.with_argument("by", factor or groups)

    def _crossed(self, condition: Node, span: Span | None, factor: Node) -> list[Node]:
        assert span
        assert span.entry
        labels = factor.argument("labels") if isinstance(factor, Call) else None
        levels = labels.positional if isinstance(labels, Call) else map(Text, span.entry.levels)
        return [Binary("&", condition, Binary("==", factor, level)) for level in levels]

    def _summary(self, outcome: Outcome) -> Calls:
        name, node = outcome.name, self._term(outcome.span)
        is_compared = self.variables or self.groups
        if outcome.event and not (is_compared and self.clause.has("categorical_contingency")):
            self.used |= {"prevalence", "cohort_sizes", "categorical_contingency", "incidence"}
            yield from self._grouped(f"{name}_prevalence", call("prevalence", outcome.event), in_formula=True)
        if outcome.event or outcome.entry.levels:
            self.used |= {"prevalence", "categorical_contingency", "federated_histogram", "cohort_sizes"}
            if not outcome.event or (is_compared and not self.clause.has("prevalence", "share")):
                yield from self._grouped(name, call("table", node))
            return
        self.used.add("cohort_sizes")
        wants_quantiles, wants_mean = self._asks("quantiles", "quarters"), self._asks("numeric_sufficient_statistics")
        if self._asks("federated_histogram", "categorical_contingency") or not (wants_quantiles or wants_mean):
            yield from self._grouped(name, call("hist", node))
        if wants_quantiles:
            yield from self._grouped(f"{name}_quantiles", call("quantile", node, probs=self._probabilities()))
        if wants_mean or not (wants_quantiles or self.clause.has("federated_histogram")):
            yield from self._grouped(f"{name}_mean", call("mean", node))

    def _probabilities(self) -> Node:
        amounts = [span for span in self.clause.spans if span.cue == "amount" and span.limit]
        percents = [span for span in amounts if span.limit and not span.limit.unit and 0 < span.limit.value < 100]
        if not (percents and self.clause.has("ordinal")):
            return constant([0.25, 0.5, 0.75])
        self.used.update(percents)
        wanted = {span.limit.value / 100 for span in percents if span.limit}
        return constant(sorted(wanted | {0.5} if "median" in self.mentions.sentence.words else wanted))

    def _survival(self, outcome: Outcome) -> Calls:
        assert outcome.follow_up
        name, follow_up = outcome.name, outcome.follow_up
        self.used |= {"quantiles", "numeric_sufficient_statistics", "prevalence", "timed", "federated_histogram"}
        horizon = next(map(constant, self._times(outcome.time, "horizon")), None)
        times = self._times(outcome.time)

        def curves(id: str, function: str, **options: Node | None) -> Calls:
            return self._grouped(id, call(function, follow_up, **options), in_formula=True)

        is_competing = self._asks("cumulative_incidence") and (competing := self._competing(outcome))
        if self._asks("restricted_mean_survival"):
            if not (times or horizon):
                raise Lacking("Restricted mean survival", "Say up to when, as in: at 5 years.")
            yield from curves(f"{name}_restricted_mean", "survfit", rmean=horizon or constant(times[0]))
        elif is_competing:
            until = horizon or (constant(max(times)) if times else None)
            yield from curves(f"{name}_incidence", "cumulative_incidence", competing=competing, horizon=until)
        elif self._asks("incidence_rate", "incidence") and not times:
            yield from curves(f"{name}_rate", "incidence_rate", per=self._person_time(outcome), horizon=horizon)
        elif times or self.clause.has("survival_at"):
            self.used.add("cohort_sizes")
            yield from curves(f"{name}_at", "survfit", times=constant(sorted(times)))
        if self._asks("federated_kaplan_meier") or not (
            times or is_competing or self.clause.has("restricted_mean_survival", "incidence_rate", "incidence")
        ):
            yield from curves(name, "survfit", horizon=horizon)
        if (self.variables or self.groups) and self._asks("log_rank"):
            yield from curves(f"{name}_log_rank", "survdiff", horizon=horizon)

    def _person_time(self, outcome: Outcome) -> Node | None:
        """In the unit of follow-up."""
        change = conversion("year", outcome.time.unit) if outcome.time and outcome.time.unit else None
        for span in self.clause.spans:
            if span.cue == "amount" and span.limit and span.limit.value in (100, 1000, 10_000, 100_000) and change:
                self.used.add(span)
                return constant(change.apply(span.limit.value))
        return None

    def _competing(self, outcome: Outcome) -> Node | None:
        """Death from any cause that is not the event."""
        entry, levels = outcome.entry, outcome.span.levels or outcome.entry.present
        if others := [level for level in entry.dead or entry.present if level not in levels]:
            return entry.having(others)
        death = next((it for it in self.lexicon.endpoints if it.dead and it is not entry), None)
        if death and not entry.dead:
            self.findings.assume(f"Death without {entry.label} is the competing event.")
            return death.having(death.dead)
        return None

    def _term(self, span: Span) -> Node:
        """As a model or a table takes it. A level of two stands for its variable."""
        entry, spans = span.entry, [it for it in self.clause.spans if it.cue not in ("filler", "of", "for")]
        assert entry
        if span.condition and (span.test or len(entry.levels) > 2):
            return span.condition
        node = entry.node
        for at in (at for at, it in enumerate(spans) if it.entry is entry and entry.is_number):
            before = spans[max(0, at - 2) : at]
            if before and before[-1].cue == "log":
                self.used.add(before[-1])
                node = call("log", entry.node)
        for per, amount in pairwise(spans):
            numbers = [it for it in spans if _is_number(it) and it.entry not in self.lexicon.clocks]
            if (
                per.cue == "per"
                and amount.cue == "amount"
                and amount.limit
                and span in self.variables
                and span in numbers
            ):
                change = conversion(amount.limit.unit or "", entry.unit or "") if amount.limit.unit else None
                if (change or not amount.limit.unit) and amount.limit.value > 0:
                    self.used.add(amount)
                    step = change.apply(amount.limit.value) if change else amount.limit.value
                    node = node if step == 1 else Binary("/", node, constant(step))
        for part in self.clause.playing(Role.REFERENCE):
            if part.span.entry is entry and len(part.span.levels) == 1:
                self.used.add("reference")
                node = call("relevel", node, ref=Text(part.span.levels[0]))
        return node

    def _exposure_term(self) -> Node:
        """The groups as one variable, whose reference is the last."""
        conditions = self._group_conditions()
        spans = [part.span for group in self.groups for part in group]
        entry = spans[0].entry
        assert entry
        is_by_level = len(spans) == len(self.groups) and all(it.entry is entry and len(it.levels) == 1 for it in spans)
        if is_by_level and len(entry.levels) == 2:
            reference = entry.other_levels(spans[0].levels)[0]
            return entry.node if reference == entry.levels[0] else call("relevel", entry.node, ref=Text(reference))
        if is_by_level and len(spans) == len(conditions):
            return call("factor", entry.node, levels=constant([span.levels[0] for span in reversed(spans)]))
        if len(self.groups) == 1 and not self.clause.has("neither"):
            return conditions[0]
        cases = (Binary("~", it, Text(printed(it).replace('"', "")[:80])) for it in reversed(conditions))
        return call("case_when", *cases)

    def _terms(self) -> tuple[list[Node], list[Term]]:
        """The exposures, and all of a model's terms."""
        exposures = [as_term(self._term(span)) for span in self.variables]
        if self.groups:
            exposures.insert(0, as_term(self._exposure_term()))
        modifiers = list(dict.fromkeys(as_term(self._modifier(span)) for span in self.modifiers))
        covariates = [as_term(self._term(span)) for span in self.covariates]
        terms: list[Term] = [(node,) for node in (*exposures, *modifiers, *covariates)]
        if len(modifiers) > 1 and (self.clause.has("interaction") or not exposures):
            terms.append(tuple(modifiers))
        elif self.clause.has("interaction") and not modifiers and len(exposures) == 2:
            terms.append(tuple(exposures))
        else:
            terms += [(exposures[0], it) for it in modifiers if exposures and it != exposures[0]]
        if any(len(term) > 1 for term in terms):
            self.used |= {"interaction", "modified_by", "modifies"}
        spans = self.clause.spans
        for at, cue in enumerate(spans):
            if cue.cue in ("square", "squared"):
                near = [*spans[at:], *reversed(spans[:at])] if cue.cue == "square" else reversed(spans[:at])
                numbers = (it for it in near if _is_number(it) and it.entry and (it.entry.node,) in terms)
                if (number := next(numbers, None)) and number.entry:
                    self.used.add(cue)
                    terms.append((as_term(Binary("^", number.entry.node, Number(2))),))
        if covariates:
            self.used |= {"adjusted", "adjusted_for_these"}
        return exposures, list(dict.fromkeys(terms))

    def _modifier(self, span: Span) -> Node:
        """In "differ between the over- and under-60s", both sides are one variable."""
        first = next(it for it in self.modifiers if it.entry is span.entry)
        assert first.entry
        return first.entry.node if first.levels and first is not self.modifiers[-1] else self._term(first)

    def _model(self, outcome: Outcome) -> Calls:
        if not (self.variables or self.groups or self.covariates or self.modifiers):
            usual = (self.lexicon.named.get(name) for name in word_list("usual_predictors"))
            self.variables = [Span(0, 0, entry=it) for it in usual if it and it is not outcome.entry]
            if not self.variables or not self.clause.has("predictors_of", "affects"):
                raise Lacking(f"A model of {outcome.entry.label}", "Name its predictors.")
            self.findings.assume("No predictors were named, so the usual ones that the sites record were taken.")
        exposures, terms = self._terms()
        self.used |= {"glm", "numeric_sufficient_statistics", "prevalence", "timed", "correlation", "incidence"}
        horizon = next(map(constant, self._times(outcome.time)), None) if outcome.follow_up else None
        response = outcome.follow_up or outcome.event or self._term(outcome.span)
        if outcome.entry.levels and not outcome.event:
            raise Lacking(f"A model of {outcome.entry.label}", "It has several levels. Say which of them are cases.")
        if self.clause.has("propensity_weighting") and exposures and terms[1:]:
            self.used |= {"propensity_weighting", "cox", "logistic", "linear", "effect_on_treated"}
            treatment = self._group_conditions()[0] if self.groups else exposures[0]
            if len(self.groups) > 1:
                self.people.append(joined("|", self._group_conditions()))
            formula, balanced = Binary("~", response, as_term(treatment)), Unary("~", right_side(terms[1:]))
            estimand = Text("att") if self.clause.has("effect_on_treated") else None
            yield (
                f"{outcome.name}_weighted",
                call("ipw", formula, covariates=balanced, estimand=estimand, horizon=horizon),
            )
        elif outcome.follow_up:
            yield from self._cox(outcome, terms, horizon)
        elif outcome.event:
            self.used.add("logistic")
            formula = Binary("~", response, right_side(terms))
            yield f"{outcome.name}_logistic", call("glm", formula, family=Name("binomial"))
        elif self._asks("poisson"):
            yield (
                f"{outcome.name}_poisson",
                call("glm", Binary("~", response, right_side(terms)), family=Name("poisson")),
            )
        else:
            self.used.add("linear")
            yield f"{outcome.name}_linear", call("lm", Binary("~", response, right_side(terms)))

    def _cox(self, outcome: Outcome, terms: list[Term], horizon: Node | None) -> Calls:
        assert outcome.follow_up
        self.used |= {"cox", "strata"}
        strata = [call("strata", self._factor(part.span)) for part in self.clause.playing(Role.STRATUM)]
        terms = [term for term in terms if term != (SITE,)]  # Every Cox model is stratified by site.
        id, formula = f"{outcome.name}_cox", Binary("~", outcome.follow_up, joined("+", [right_side(terms), *strata]))
        model = call("coxph", formula, horizon=horizon)
        held_out = [it for it in self.people if isinstance(it, Binary) and it.left == SITE]
        if self._asks("model_validation"):
            if held_out:
                self.people[self.people.index(held_out[0])] = Unary("!", held_out[0])
            others = [it for it in self.people if not (isinstance(it, Unary) and it.operand in held_out)]
            people = joined("&", [*held_out, *others]) if held_out or others else None
            yield id, model
            yield f"{id}_validation", call("validate", outcome.follow_up, model=Name(id), subset=people)
            return
        yield id, model
        is_one_factor = len(self.variables) + bool(self.groups) == 1 and not any(map(_is_number, self.variables))
        if (
            is_one_factor
            and not horizon
            and not self.modifiers
            and (not self.clause.has("cox") or self.clause.has("federated_kaplan_meier", "log_rank"))
        ):
            yield from self._survival(outcome)

    def _of_panel(self, panel: Entry) -> Calls:
        outcomes = [it for it in self._outcomes() if it.entry is not panel]
        self.variables = [span for span in self.variables if span.entry is not panel]
        if self._asks("allele_frequencies"):
            yield from self._grouped("allele_frequencies", call("allele_frequencies", panel.node))
        elif outcomes:
            self.used |= {"association_scan", "panel_scan", "glm", "affects", "associated_with"}
            outcome, (_, terms) = outcomes[0], self._terms()
            formula = Binary("~", outcome.event or outcome.entry.node, right_side(terms))
            if outcome.span.is_timed:
                raise Lacking(f"A scan of {outcome.name}", "A scan takes a number, or a yes or no.")
            family = Name("binomial") if outcome.event else None
            yield f"{outcome.name}_scan", call("association_scan", formula, panel=panel.node, family=family)
        elif self.groups or self.variables:
            self.used |= {"panel_scan", "association_scan"}
            yield from self._grouped("genes", call("panel_scan", panel.node))


def _is_number(span: Span) -> bool:
    return bool(span.entry and span.entry.is_number and not span.condition)


def _summed(nodes: list[Node]) -> Node:
    return Unary("~", joined("+", dict.fromkeys(map(as_term, nodes))))
