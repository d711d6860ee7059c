"""One analysis as controls: the terms of its formula, and its arguments that are numbers."""

from contextlib import suppress
from dataclasses import replace

from biobank_agent.core.errors import UserError
from biobank_agent.study.console.editing.typed import numbers_text, read_numbers
from biobank_agent.study.language import binding
from biobank_agent.study.language.formulas import Term, right_side, sides, terms_of
from biobank_agent.study.language.nodes import Binary, Call, Name, Node, ScriptError, constant, rewritten
from biobank_agent.study.language.signatures import Constant
from biobank_agent.study.methods.dynamic import Dynamic
from biobank_agent.study.methods.registry import METHODS, signatures
from biobank_agent.web.forms import Form


class AnalysisControls:
    def __init__(self, key: str, id: str, node: Call) -> None:
        self.key, self.id, self.node = key, id, node
        self.terms_label = ""
        """Empty if it has no list of terms."""
        self.terms: list[Term] = []
        self.numbers: dict[str, str] = {}
        self._right: Node | None = None
        self._given: dict[str, Node] = {}
        # A call with a fault has no controls. The compiler reports it when the edit is submitted.
        with suppress(ScriptError):
            self._find_controls()

    def read(self, form: Form) -> Call:
        changes: list[tuple[Node, Node]] = []
        node = self.node
        if self._right:
            terms = [term for at, term in enumerate(self.terms) if str(at) in form.all(f"{self.key}.term")]
            terms += [(Name(name),) for name in form.all(f"{self.key}.add") if (Name(name),) not in terms]
            if terms != self.terms:
                changes.append((self._right, right_side(terms)))
        named: dict[str, Node | None] = {}
        for name, shown in self.numbers.items():
            if (typed := form.text(f"{self.key}.{name}")) == shown:
                continue
            numbers = read_numbers(typed, f"{self.id}, {name}")
            if numbers and name in self._given:
                changes.append((self._given[name], constant(numbers if numbers[1:] else numbers[0])))
            elif any(self._given.get(name) is it for it in _inner(node).positional):
                raise UserError(f"{self.id} needs its {name}.")
            else:
                named[name] = constant(numbers if numbers[1:] else numbers[0]) if numbers else None
        changed = rewritten(node, lambda part: next((new for old, new in changes if old is part), None))
        assert isinstance(changed, Call)
        for name, value in named.items():
            changed = _with_argument(changed, name, value)
        return changed

    def _find_controls(self) -> None:
        inner = _inner(self.node)
        wrapper = None if inner is self.node else self.node.function
        call = replace(inner, named=inner.named + self.node.named) if wrapper else inner
        function = "lm" if call.function == "regression" else call.function
        fitting = [
            (METHODS[tool], signature)
            for tool, signature in signatures()
            if signature.function == function and all(call.argument(name) for name in signature.outer)
        ]
        if not fitting:
            return
        method, signature = max(fitting, key=lambda pair: len(pair[1].outer))
        self._given = dict(
            zip([it for it in signature.arguments if not call.argument(it)], call.positional, strict=False)
        )
        self._given |= dict(call.named)

        optional = [] if method is Dynamic else signature.further_parameters(method)
        for name in [*(name for name, it in signature.arguments.items() if isinstance(it, Constant)), *optional]:
            if name in self._given:
                with suppress(ScriptError):  # it is text
                    self.numbers[name] = numbers_text(binding.numbers(self._given[name]))
            elif name in optional:
                self.numbers[name] = ""

        has_covariates = "covariates" in method.model_fields
        argument = "covariates" if "covariates" in signature.arguments else next(iter(signature.arguments), "")
        formula = sides(self._given[argument]) if argument in self._given else None
        if formula and (has_covariates or formula[0] is None):
            right = formula[1]
            if not has_covariates and isinstance(right, Binary) and right.operator == "|":
                right = right.left
            self.terms = terms_of(right)
            self._right, self.terms_label = right, "Covariates" if has_covariates else "Variables"


def _inner(node: Call) -> Call:
    """The call inside summary() or chisq.test()."""
    is_wrapper = any(signature.inside == node.function for _, signature in signatures())
    return node.positional[0] if is_wrapper and node.positional and isinstance(node.positional[0], Call) else node


def _with_argument(node: Call, name: str, value: Node | None) -> Call:
    inner = _inner(node)
    if inner is node or node.argument(name):
        return node.with_argument(name, value)
    return replace(node, positional=(inner.with_argument(name, value), *node.positional[1:]))
