"""Code that runs in the job's own interpreter. It may import only the standard library and what NVFlare needs."""

WATCHERS = {
    "torch": f"{__name__}.watching.torch_models",
    "sklearn": f"{__name__}.watching.sklearn_models",
    "xgboost": f"{__name__}.watching.xgboost_models",
    "numpy": f"{__name__}.watching.numpy_models",
    "biobank_agent": f"{__name__}.watching.study_scores",
}
"""The module that watches each library."""
