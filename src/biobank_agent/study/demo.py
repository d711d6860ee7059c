"""Three synthetic breast cancer sites that differ, as hospitals do, in names, codes and units. Nobody here is real."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from biobank_agent.core.files import new_folder, write_json
from biobank_agent.core.home import home

QUESTION = (
    "Compare TNBC with non-TNBC by age, weight and menopause, and describe overall and progression-free survival "
    "in TNBC by surgery, chemotherapy, hormone therapy and radiotherapy"
)
GENES = ["ESR1", "ERBB2", "PGR", "TP53", "PIK3CA", "GATA3", "FOXA1", "MLPH"]
_YES_NO = ("chemotherapy", "hormone_therapy", "radiotherapy")
_RECEPTORS = ("er", "pr", "her2")


def demo_sites() -> Path:
    """The demo's sites root, written on first use."""
    root = home("demo") / "stewarded-sites"
    if not root.exists():
        write_demo_sites(root)
    return root


def write_demo_sites(root: Path, people: int = 1200) -> None:
    layouts = {"site_a": _as_a_cancer_registry, "site_b": _as_a_research_export, "site_c": _as_a_hospital_extract}
    with new_folder(root) as draft:
        for seed, (site, layout) in enumerate(layouts.items()):
            table, catalog = layout(_patients(np.random.default_rng(seed), people * (5 - seed) // 4))
            write_json(draft / site / "catalog.json", catalog)
            table.write_csv(draft / site / "data.csv")
            (draft / site / "policy.yaml").write_text("min_cell_count: 5\nresults: protected\n")


def _patients(random: np.random.Generator, size: int) -> pl.DataFrame:
    def chance(probability: Any) -> np.ndarray:
        return np.asarray(random.random(size) < probability)

    er = chance(0.72)
    pr, her2 = chance(np.where(er, 0.7, 0.06)), chance(np.where(er, 0.1, 0.27))
    triple_negative = ~(er | pr | her2)
    age = random.normal(62 - 6 * triple_negative, 12).clip(24, 95).round(1)
    grade = (random.normal(2.1 + 0.7 * triple_negative, 0.65)).round().clip(1, 3).astype(int)
    size_mm = random.lognormal(2.9 + 0.1 * grade, 0.45).round()
    chemotherapy = chance(0.15 + 0.4 * triple_negative + 0.15 * (age < 50))
    hazard = np.exp(
        0.035 * (age - 60) + 0.5 * triple_negative + 0.25 * (grade - 2) + 0.01 * size_mm - 0.35 * chemotherapy
    )
    death, seen = random.weibull(1.15, size) * 260 / hazard, random.uniform(24, 240, size)
    shifts = [
        3 * er,
        3 * her2,
        2 * pr,
        -0.3 * triple_negative,
        0.2 * triple_negative,
        2 * er,
        -3 * triple_negative,
        2 * er,
    ]
    table = pl.DataFrame(
        {
            "number": np.arange(size) + 1,
            "age": age,
            "postmenopausal": age + random.normal(0, 3, size) > 51,
            "er": er,
            "pr": pr,
            "her2": her2,
            "grade": grade,
            "size_mm": size_mm,
            "mastectomy": chance(0.35 + 0.3 * (size_mm > 25)),
            "chemotherapy": chemotherapy,
            "hormone_therapy": chance(np.where(er, 0.8, 0.15)),
            "radiotherapy": chance(0.62),
            "months": np.minimum(death, seen).round(1),
            "dead": death <= seen,
            **{gene: random.normal(7 + shift, 0.9, size).round(3) for gene, shift in zip(GENES, shifts, strict=True)},
        }
    )
    return table.with_columns(
        pl.when(pl.Series(chance(0.97))).then(pl.col(name)) for name in ("her2", "grade", "postmenopausal")
    )


def _coded(name: str, true: object, false: object) -> pl.Expr:
    return pl.when(pl.col(name)).then(pl.lit(true)).when(~pl.col(name)).then(pl.lit(false))


def _as_a_cancer_registry(patients: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    columns = {
        "Patient ID": pl.format("SYN-A-{}", "number"),
        "Age at Diagnosis": pl.col("age"),
        "Menopausal State": _coded("postmenopausal", "Post", "Pre"),
        **{f"{name.upper()} Status": _coded(name, "Positive", "Negative") for name in _RECEPTORS},
        "Histologic Grade": pl.col("grade"),
        "Tumor Size": pl.col("size_mm"),
        "Type of Breast Surgery": _coded("mastectomy", "Mastectomy", "Breast Conserving"),
        **{name.replace("_", " ").title(): _coded(name, "Yes", "No") for name in _YES_NO},
        "Overall Survival (Months)": pl.col("months"),
        "Overall Survival Status": _coded("dead", "Deceased", "Living"),
    }
    described = {gene: {"description": f"{gene} expression"} for gene in GENES} | {"Tumor Size": {"unit": "mm"}}
    table = patients.select(**columns, **{gene: gene for gene in GENES})
    return table, {"display_name": "Synthetic cancer registry", "columns": described}


def _as_a_research_export(patients: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    table = patients.select(
        patient_id=pl.format("SYN-B-{}", "number"),
        age_years="age",
        menopause_status=_coded("postmenopausal", "postmenopausal", "premenopausal"),
        **{f"{name}_status": _coded(name, "positive", "negative") for name in _RECEPTORS},
        grade="grade",
        tumor_size_mm="size_mm",
        surgery_type=_coded("mastectomy", "MASTECTOMY", "BREAST CONSERVING"),
        **{name: _coded(name, 1, 0) for name in _YES_NO},
        overall_survival_years=(pl.col("months") / 12).round(4),
        vital_status=_coded("dead", 2, 1),
        **{gene.lower(): gene for gene in GENES},
    )
    described: dict[str, Any] = {gene.lower(): {"description": f"{gene} expression"} for gene in GENES}
    described["vital_status"] = {"values": {"1": "alive", "2": "dead"}}
    return table, {"display_name": "Synthetic research biobank", "columns": described}


def _as_a_hospital_extract(patients: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Any]]:
    table = patients.select(
        ID=pl.format("SYN-C-{}", "number"),
        AGE_DX="age",
        MENOPAUSE=_coded("postmenopausal", "post", "pre"),
        ER=_coded("er", 1, 0),
        PR=_coded("pr", "pos", "neg"),
        HER2=_coded("her2", "pos", "neg"),
        GRADE="grade",
        TUMOUR_SIZE_CM=pl.col("size_mm") / 10,
        SURGERY=_coded("mastectomy", "Mastectomy", "Lumpectomy"),
        **{short: _coded(name, "Y", "N") for short, name in zip(("CHEMO", "ENDOCRINE_TX", "RT"), _YES_NO, strict=True)},
        OS_MONTHS="months",
        OS_STATUS=_coded("dead", "1:DECEASED", "0:LIVING"),
    )
    return table, {"display_name": "Synthetic district hospital", "columns": {"RT": {"description": "Radiotherapy"}}}
