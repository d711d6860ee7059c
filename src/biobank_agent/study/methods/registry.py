"""The registered methods. Adding one is a file and a line here."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import GetJsonSchemaHandler, SerializeAsAny, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from biobank_agent.core.documents import explain
from biobank_agent.study.language.signatures import Signature
from biobank_agent.study.methods.base import Method
from biobank_agent.study.model.contract import unknown

DYNAMIC_PREFIX = "dynamic_"
_CLASSES = {
    "cohort_sizes": "cohort_sizes.CohortSizes",
    "federated_histogram": "histogram.Histogram",
    "categorical_contingency": "contingency.Contingency",
    "numeric_sufficient_statistics": "means.Means",
    "missingness_summary": "missingness.Missingness",
    "table_one": "table_one.TableOne",
    "quantiles": "quantiles.Quantiles",
    "correlation": "correlation.Correlation",
    "prevalence": "prevalence.Prevalence",
    "incidence_rate": "incidence_rate.IncidenceRate",
    "federated_kaplan_meier": "kaplan_meier.KaplanMeier",
    "log_rank": "log_rank.LogRank",
    "survival_at": "survival_at.SurvivalAt",
    "restricted_mean_survival": "restricted_mean.RestrictedMean",
    "cumulative_incidence": "cumulative_incidence.CumulativeIncidence",
    "glm": "glm.Glm",
    "cox": "cox.Cox",
    "propensity_weighting": "propensity.PropensityWeighting",
    "model_validation": "validation.ModelValidation",
    "panel_scan": "panel_scan.PanelScan",
    "allele_frequencies": "allele_frequencies.AlleleFrequencies",
    "association_scan": "association_scan.AssociationScan",
    "eligibility_funnel": "funnel.Funnel",
    "noised_count": "noised_count.NoisedCount",
    "noised_histogram": "noised_histogram.NoisedHistogram",
    "noised_mean": "noised_mean.NoisedMean",
    "dynamic_*": "dynamic.Dynamic",
}


def _load(place: str) -> type[Method]:
    module, name = place.split(".")
    method: type[Method] = getattr(import_module(f"{__package__}.{module}"), name)
    return method


METHODS = {tool: _load(place) for tool, place in _CLASSES.items()}


def method_class(tool: str) -> type[Method]:
    if tool.startswith(DYNAMIC_PREFIX):
        return METHODS["dynamic_*"]
    if tool not in METHODS:
        raise ValueError(unknown("tool", tool, METHODS))
    return METHODS[tool]


def signatures() -> list[tuple[str, Signature]]:
    """Each call of each tool."""
    return [(tool, signature) for tool, method in METHODS.items() for signature in method.calls]


def describe_tools() -> dict[str, dict[str, Any]]:
    """Each tool's version, summary and parameters. An optional parameter's name ends in a question mark."""
    return {
        tool: {
            "version": method.version,
            "summary": (method.__doc__ or "").partition("\n")[0],
            "calls": list(method.examples),
            "parameters": [
                (field.alias or name) + "?" * (not field.is_required())
                for name, field in method.model_fields.items()
                if name != "tool"
            ],
        }
        for tool, method in METHODS.items()
    }


def _as_its_method(value: Any, _: ValidatorFunctionWrapHandler) -> Method:
    if isinstance(value, Method):
        return value
    if not isinstance(value, dict) or not isinstance(value.get("tool"), str):
        raise ValueError("an analysis is an object with a 'tool'; `biobank-agent tools` lists them")
    try:
        return method_class(value["tool"]).model_validate(value)
    except ValidationError as error:
        raise ValueError(explain(error)) from None


class _OneOfTheMethods:
    def __get_pydantic_json_schema__(self, _: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        choices = []
        for tool, method in METHODS.items():
            method.model_rebuild()
            name = {"pattern": f"^{DYNAMIC_PREFIX}"} if tool.endswith("*") else {"const": tool}
            choices.append({"allOf": [{"properties": {"tool": name}}, handler(method.__pydantic_core_schema__)]})
        return {"oneOf": choices}


RegisteredMethod = Annotated[SerializeAsAny[Method], WrapValidator(_as_its_method), _OneOfTheMethods()]
