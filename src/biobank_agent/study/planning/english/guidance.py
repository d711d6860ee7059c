"""Guidance: a sentence that changes a Request. It never reads the question again."""

import re
from collections.abc import Callable, Iterable, Sequence

from biobank_agent.cohorts.words import name_words
from biobank_agent.core.errors import UserError
from biobank_agent.study.language.formulas import Term, as_term, right_side, sides, terms_of
from biobank_agent.study.language.nodes import (
    Binary,
    Call,
    Name,
    Node,
    Text,
    Unary,
    call,
    constant,
    joined,
    operands,
    rewritten,
    walk,
)
from biobank_agent.study.language.request import Request
from biobank_agent.study.model.profile import Profile
from biobank_agent.study.planning.columns.variables import Variable
from biobank_agent.study.planning.compile import site_variables
from biobank_agent.study.planning.english.clauses import Part
from biobank_agent.study.planning.english.conditions import as_condition
from biobank_agent.study.planning.english.lexicon import Entry, Lexicon
from biobank_agent.study.planning.english.mentions import Mentions
from biobank_agent.study.planning.english.people import included
from biobank_agent.study.planning.english.question import with_analyses, with_definitions
from biobank_agent.study.planning.english.sentence import Sentence, Span
from biobank_agent.study.planning.english.spans import covers_of
from biobank_agent.study.planning.findings import LEAVE_OUT, Findings, Lacking, leave_out_id

_DROP = r"(?:drop|exclude|excluding|remove|omit|skip|without|leave out|(?:do not|don't) (?:use|include))"
_ONLY = r"(?:(?:use |include |keep )?(?:only|just)(?: use| include| at| in)?|(?:restrict|limit)(?:ed)?(?: it)? to)"
_ADD = r"(?:(?:also )?(?:include|add|use)|put back|bring back|restore)"
_ADJUST = r"(?:adjust(?:ed|ing)?|control(?:ling)?|account) for"
_MODELS = ("lm", "glm", "coxph", "regression", "association_scan")


def sentences(guidance: list[str]) -> list[str]:
    pieces = (piece for text in guidance for piece in re.findall(r'(?:"[^"]*"|[^;\n])+', text))
    return [sentence for piece in pieces if (sentence := piece.strip().rstrip(".").replace("’", "'"))]


def followed(request: Request, sentence: str, profiles: Sequence[Profile], findings: Findings) -> Request:
    changed = with_setting(request, sentence, profiles, findings)
    if changed is None:
        changed = _Revision(request, sentence, profiles, findings).result()
    if changed is None:
        return request.changed(not_understood=[*request.not_understood, sentence])
    if changed == request:
        findings.assume(f'The guidance "{sentence}" changed nothing.')
    return changed


def with_setting(request: Request, sentence: str, profiles: Sequence[Profile], findings: Findings) -> Request | None:
    """None if the sentence is not about sites, the minimum cell, a choice of column or words to ignore."""
    if found := _match(
        r"(?:(?:set|use|raise|lower) )?(?:the |a )?min(?:imum)?[ _]cell(?: size)?(?: of| to| is| =)? (\d+)", sentence
    ):
        if not 3 <= int(found[1]) <= 1000:
            raise UserError("The minimum cell is from 3 to 1000.")
        return request.changed(min_cell=int(found[1]))
    if found := _match(r'ignore (?:the words? )?["“](.+)["”]', sentence):
        id = leave_out_id(found[1])
        findings.questions.pop(id, None)
        return request.changed(answers=request.answers | {id: LEAVE_OUT})
    return _with_sites(request, sentence, profiles) or _with_column(request, sentence, profiles, findings)


def _match(pattern: str, sentence: str) -> re.Match[str] | None:
    return re.fullmatch(rf"(?:please |and |now )?{pattern}(?:,? please| too| as well| again)?", sentence, re.I)


def _with_sites(request: Request, sentence: str, profiles: Sequence[Profile]) -> Request | None:
    every = [profile.site for profile in profiles]
    now = request.sites or every
    if _match(rf"{_ADD} (?:all|every)(?: the)? sites?", sentence):
        return request.changed(sites=None)
    found = _match(rf"(?:(?P<only>{_ONLY})|(?P<drop>{_DROP})|{_ADD}) (?P<sites>.+?)(?P<alone> only)?", sentence)
    named = [_site_called(it, profiles) for it in re.split(r",? and |, ?", found["sites"])] if found else []
    if not found or None in named:
        return None
    if found["only"] or found["alone"]:
        sites = [site for site in every if site in named]
    elif found["drop"]:
        sites = [site for site in now if site not in named]
    else:
        sites = [site for site in every if site in now or site in named]
    if not sites:
        raise UserError(f'"{sentence}" would leave no site.')
    return request.changed(sites=None if sites == every else sites)


def _site_called(text: str, profiles: Sequence[Profile]) -> str | None:
    def bare(name: str) -> list[str]:
        return [word for word in name_words(name) if word not in ("site", "the")]

    return next((it.site for it in profiles if bare(text) in (bare(it.site), bare(it.display_name))), None)


def _with_column(request: Request, sentence: str, profiles: Sequence[Profile], findings: Findings) -> Request | None:
    """As in "use column age_dx for age", or "use ER by IHC": another column for a concept of the vocabulary."""
    found = _match(r"use (?:the )?(?:column )?(?P<column>.+?)(?: (?:for|as) (?P<concept>.+))?", sentence)
    if not found:
        return None
    holdings = site_variables(request, profiles, sentence).holdings
    wanted, answers = {*name_words(found["column"])}, {}
    for name, concept in holdings.concepts.items():
        called = [{*name_words(it)} for it in concept.names]
        if name in holdings.own or (found["concept"] and {*name_words(found["concept"])} not in called):
            continue
        for site, profile in holdings.profiles.items():
            if found["concept"]:
                columns = [it.name for it in profile.columns if {*name_words(it.name)} == wanted]
            else:
                ranked = holdings.sources.get(name, {}).get(site, []) if wanted not in called else []
                columns = [it.column.name for it in ranked if wanted - {"by"} <= {*name_words(it.column.name)}]
            if columns:
                answers[f"column.{site}.{name}"] = columns[0]
                findings.assume(
                    f"At {profile.display_name}, {concept.label} is read from '{columns[0]}', as you asked."
                )
    return request.changed(answers=request.answers | answers) if answers else None


class _Revision:
    """Each way to revise takes the phrases of its wording, and gives None if it cannot read them."""

    def __init__(self, request: Request, sentence: str, profiles: Sequence[Profile], findings: Findings) -> None:
        self.request, self.sentence, self.findings = request, sentence, findings
        self.lexicon = Lexicon(site_variables(request, profiles, sentence))

    def result(self) -> Request | None:
        wordings: dict[str, Callable[..., Request | None]] = {
            r"(?:use |take |make |with )?(.+?) (?:as )?(?:the )?(?:reference|baseline)(?: level| group| category)?": (
                self._reference
            ),
            rf"(?:use |{_ADJUST} )?(.+?),? (?:instead of|rather than|in place of) (.+)": self._swap,
            r"(?:replace|swap) (.+?) (?:with|by|for) (.+)": lambda old, new: self._swap(new, old),
            r"use (.+?) instead": lambda new: self._swap(new, None),
            rf"(?:do not|don't|no longer|stop) {_ADJUST} (.+)": self._leave_out,
            rf"(?:also )?{_ADJUST} (.+)": self._adjust,
            r"(?:add|include) (.+?) (?:as (?:a )?covariates?|(?:to|in) the model)": self._adjust,
            rf"{_DROP} (.+?)(?: from the model| as a covariate)?": self._drop,
            rf"(?:{_ONLY}|among) (.+)": lambda people: self._restrict(people, []),
            r"(.+) only": lambda people: self._restrict(people, []),
            r"(?:also|add) (.+)": self._add,
            r"((?:describe|compare|show|plot|fit|report) .+)": self._add,
        }
        for pattern, revise in wordings.items():
            if (found := _match(pattern, self.sentence)) and (changed := revise(*found.groups())):
                return changed if changed == self.request else with_definitions(changed)
        return None

    def _parts(self, text: str) -> tuple[list[Part], Mentions]:
        """No parts, unless every word is understood."""
        findings = Findings(self.request.answers)
        sentence = Sentence(text, self.lexicon)
        mentions = Mentions(sentence, next(covers_of(sentence)).spans, findings)
        parts: list[Part] = []
        cues: list[str] = []
        for span in mentions.spans:
            if span.entry:
                parts.append(Part(span, cues))
                cues = []
            elif span.cue in (
                "filler",
                "person",
                "people",
                "and",
                "or",
                "comma",
                "also",
                "who",
                "with",
                "have",
                "of",
                "in",
                "on",
                "log",
                "exclude",
            ):
                cues.append(span.cue)
            else:
                mentions.flag(span)
        if mentions.unread or any(part.span.entry and part.span.entry.is_absent for part in parts):
            return [], mentions
        self.findings.add(findings)
        mentions.findings = self.findings
        return parts, mentions

    def _names(self, text: str) -> set[Node] | None:
        """What the script calls the variables that these words name."""
        used = {node for each in self.request.nodes() for node in walk(each) if isinstance(node, Name)}
        if Name(text.strip("`")) in used:
            return {Name(text.strip("`"))}
        entries = [part.span.entry for part in self._parts(text)[0] if part.span.entry]
        return {name for entry in entries for name in self._names_of(entry, used)} if entries else None

    def _names_of(self, entry: Entry, used: Iterable[Name]) -> set[Node]:
        names: set[Node] = {entry.node}
        for name in used:
            variable = None if name.name in self.request.define else self._variable(name.name)
            columns = self.lexicon.variables.columns_of(variable) if variable else {}
            if name.name == entry.name or any(entry.columns.get(site) == it for site, it in columns.items()):
                names.add(name)
        for defined, node in self.request.define.items():
            if (inputs := {it for it in walk(node) if isinstance(it, Name)}) and inputs <= names:
                names.add(Name(defined))
        return names

    def _variable(self, name: str) -> Variable | None:
        try:
            return self.lexicon.variables.find(name)
        except (Lacking, UserError):
            return None

    def _term(self, part: Part) -> Node:
        assert part.span.entry
        node = part.span.test or part.span.entry.node
        return as_term(call("log", node) if "log" in part.cues else node)

    def _with_analyses(self, change: Callable[[Call], Node | None]) -> Request:
        analyses = {id: changed for id, node in self.request.analyses.items() if (changed := change(node))}
        return self.request.changed(analyses=analyses)

    def _adjust(self, text: str) -> Request | None:
        is_defined = text in self.request.define
        added = [(Name(text),)] if is_defined else [(self._term(part),) for part in self._parts(text)[0]]
        if not added:
            return None
        names = {
            term: self._names_of(part.span.entry, self._used())
            for term, part in zip(added, self._parts(text)[0], strict=False)
            if part.span.entry
        }

        def adjusted(terms: list[Term]) -> list[Term]:
            present = {node for term in terms for part in term for node in walk(part)}
            return terms + [term for term in added if not present & names.get(term, {*term})]

        analyses = self.request.analyses
        if any(node.function in (*_MODELS, "ipw") for node in analyses.values()):
            return self._with_analyses(lambda node: _with_terms(node, adjusted))
        models = {f"{id}_adjusted": model for id, node in analyses.items() if (model := self._as_model(node))}
        models = {id: _with_terms(model, adjusted) for id, model in models.items()}
        return self.request.changed(analyses=analyses | models) if models else None

    def _used(self) -> set[Name]:
        return {node for each in self.request.nodes() for node in walk(each) if isinstance(node, Name)}

    def _as_model(self, node: Call) -> Call | None:
        """The regression that makes the same comparison."""
        functions = {"survfit": "coxph", "prevalence": "glm", "mean": "lm", "t.test": "lm", "oneway.test": "lm"}
        if node.function not in functions or not node.positional:
            return None
        response, right = sides(node.positional[0]) or (node.positional[0], None)
        terms = terms_of(right) if right else []
        by, subset = node.argument("by"), node.argument("subset")
        if isinstance(by, Call) and by.function == "list":
            groups = [*by.positional, *(value for _, value in by.named)]
            if len(groups) != 2:
                return None
            subset = joined("&", filter(None, [subset, joined("|", groups)]))
            by = as_term(groups[0])
        terms += terms_of(by) if by else []
        if response is None or not terms:
            return None
        family = Name("binomial") if node.function == "prevalence" else None
        return call(functions[node.function], Binary("~", response, right_side(terms)), family=family, subset=subset)

    def _leave_out(self, text: str) -> Request | None:
        names = self._names(text)
        if names is None:
            return None

        def kept(terms: list[Term]) -> list[Term]:
            return [term for term in terms if not any(names.intersection(walk(part)) for part in term)]

        def without(node: Call) -> Call | None:
            node = _with_terms(node, kept)
            first = node.positional[0] if node.positional else None
            if isinstance(first, Unary) and first.operator == "~":
                listed, *groups = operands("|", first.operand)
                if terms := kept(terms_of(listed)):
                    node = Call(node.function, (Unary("~", joined("|", [right_side(terms), *groups])),), node.named)
            rest = [*node.positional, *filter(None, [node.argument("by")])]
            return None if any(names.intersection(walk(it)) for it in rest) else node

        changed = self._with_analyses(without)
        if not changed.analyses:
            raise UserError(f'"{self.sentence}" would leave no analysis.')
        return changed

    def _drop(self, text: str) -> Request | None:
        """A variable is left out of the analyses, and people are left out of the study."""
        if text in self.request.analyses and Name(text) not in self._used() and len(self.request.analyses) > 1:
            return self.request.changed(analyses={id: it for id, it in self.request.analyses.items() if id != text})
        parts, mentions = self._parts(text)
        of_people = any(span.cue in ("person", "people", "with", "who") for span in mentions.spans)
        if parts and (of_people or any(part.span.condition and not part.span.is_timed for part in parts)):
            return self._restrict(text, ["exclude"])
        changed = self._leave_out(text)
        if changed == self.request and self.sentence.casefold().startswith("exclud"):
            return self._restrict(text, ["exclude"]) or changed
        return changed

    def _restrict(self, text: str, cues: list[str]) -> Request | None:
        parts, mentions = self._parts(text)
        if not parts or not all(as_condition(part.span) for part in parts):
            return None
        parts[0].cues += cues
        earlier = operands("&", self.request.where) if self.request.where else []
        added = (it for condition in included(parts, mentions) for it in operands("&", condition))
        return self.request.changed(where=joined("&", dict.fromkeys([*earlier, *added])))

    def _add(self, text: str) -> Request | None:
        findings = Findings(self.request.answers)
        changed = with_analyses(self.request, text, self.lexicon, findings)
        self.findings.add(findings)
        return changed

    def _reference(self, text: str) -> Request | None:
        parts, _ = self._parts(text)
        if len(parts) != 1 or len(parts[0].span.levels) != 1 or not (entry := parts[0].span.entry):
            return None
        names = self._names_of(entry, self._used())
        term = call("relevel", entry.node, ref=Text(parts[0].span.levels[0]))

        def releveled(part: Node) -> Node:
            is_a_factor = isinstance(part, Call) and part.function in ("relevel", "factor", "as.factor")
            if is_a_factor and part.function != "relevel" and names.intersection(part.positional):  # type: ignore[union-attr]
                return call("relevel", part, ref=Text(parts[0].span.levels[0])) if part.named else term  # type: ignore[union-attr]
            return term if (part.positional[0] if is_a_factor else part) in names else part  # type: ignore[union-attr]

        return self._with_analyses(
            lambda node: _with_terms(node, lambda terms: [tuple(map(releveled, it)) for it in terms])
        )

    def _swap(self, new_text: str, old_text: str | None) -> Request | None:
        parts, _ = self._parts(new_text)
        if len(parts) != 1 or not (entry := parts[0].span.entry):
            return None
        span = parts[0].span
        if span.is_timed:
            return self._swap_endpoint(span)
        names = self._names(old_text) if old_text else None
        if names is None:
            return None
        olds = [part.span.entry for part in self._parts(old_text or "")[0]]
        having = as_condition(span)

        def swapped(node: Node) -> Node | None:
            if isinstance(node, Call) and node.function == "relevel" and node.positional[0] in names:
                return entry.node
            if isinstance(node, Binary) and node.operator in ("==", "!=", "%in%") and node.left in names:
                old = olds[0] if olds else None
                if not (old and having and having.levels and len(old.levels) == 2 and old.present):
                    raise UserError(f'"{self.sentence}": the script tests its values. Edit the script instead.')
                is_present = (node.right in map(constant, (old.present[0], 1, True))) == (node.operator != "!=")
                return entry.having(having.levels if is_present else entry.other_levels(having.levels))
            return self._term(parts[0]) if node in names else None

        changed = self._with_analyses(lambda node: rewritten(node, swapped))
        old_name = olds[0].name if olds and olds[0] else old_text or ""
        renamed = {
            re.sub(rf"(?<![^_]){re.escape(old_name)}(?![^_])", entry.name, id): it
            for id, it in changed.analyses.items()
        }
        return changed.changed(analyses=renamed) if len(renamed) == len(changed.analyses) else changed

    def _swap_endpoint(self, span: Span) -> Request | None:
        assert span.entry
        if span.entry not in self.lexicon.endpoints:
            return None
        follow_up = call("Surv", self.lexicon.endpoints[span.entry].node, span.entry.having(span.levels))

        def swapped(node: Node) -> Node | None:
            return follow_up if isinstance(node, Call) and node.function == "Surv" else None

        changed = self._with_analyses(lambda node: rewritten(node, swapped))
        name = "_".join(name_words(self.sentence.casefold().removeprefix("use ").partition(" instead")[0]))
        renamed = {re.sub(r"^\w*?survival", name, id): node for id, node in changed.analyses.items()}
        return changed.changed(analyses=renamed) if len(renamed) == len(changed.analyses) else changed


def _with_terms(node: Call, change: Callable[[list[Term]], list[Term]]) -> Call:
    """A model with other terms. Any other call is returned as it is."""
    formula = node.argument("covariates") if node.function == "ipw" else next(iter(node.positional), None)
    both = sides(formula) if formula and node.function in (*_MODELS, "ipw") else None
    if both is None or (terms := change(terms_of(both[1]))) == terms_of(both[1]):
        return node
    if both[0] is None:
        return node.with_argument("covariates", Unary("~", right_side(terms)))
    return Call(node.function, (Binary("~", both[0], right_side(terms)), *node.positional[1:]), node.named)
