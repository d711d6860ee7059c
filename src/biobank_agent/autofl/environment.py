"""The environment variables that a run is given. The user's others, their secrets among them, stay behind."""

import ast
import os
import re

from biobank_agent.autofl.reading.sources import Sources, literal, nodes_of

_ALWAYS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_[A-Z]+|TMPDIR|XDG_CACHE_HOME"
    r"|PYTHON(PATH|HOME|HASHSEED|UTF8|WARNINGS|DONTWRITEBYTECODE)|VIRTUAL_ENV|CONDA_PREFIX|(DY)?LD_LIBRARY_PATH"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|(OMP|MKL|OPENBLAS|NUMEXPR)_NUM_THREADS"
    r"|CUDA_(HOME|VISIBLE_DEVICES|DEVICE_ORDER)|NVIDIA_VISIBLE_DEVICES|CUBLAS_WORKSPACE_CONFIG|PYTORCH_CUDA_ALLOC_CONF"
    r"|(HF|TORCH|KERAS)_HOME|HF_(HUB|DATASETS)_(CACHE|OFFLINE)|TF_CPP_MIN_LOG_LEVEL|JAX_PLATFORMS|WANDB_MODE"
    r"|BIOBANK_AGENT_SITE"
)
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|AUTH|COOKIE|SESSION|DSN|PRIVATE", re.IGNORECASE)
_HOLDS_PASSWORD = re.compile(r"://[^/\s]*@|(password|pwd|token|key|sig)=", re.IGNORECASE)


def allowed(passed: list[str]) -> dict[str, str]:
    """`passed` is the campaign's own list."""
    return {name: value for name, value in os.environ.items() if _ALWAYS.fullmatch(name) or name in passed}


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name) or _HOLDS_PASSWORD.search(os.environ.get(name, "")))


def read_by(sources: Sources, files: list[str]) -> list[str]:
    """The variables that are set now and that these files ask for by name. Without them the job would be another."""
    asked = set()
    for file in files:
        for node in nodes_of(sources.syntax(file)):
            match node:
                case ast.Subscript(value=owner, slice=name) | ast.Call(func=owner, args=[name, *_]):
                    if re.search(r"\b(environ|getenv)\b", ast.unparse(owner)):
                        asked.add(str(literal(name)))
    return sorted(name for name in asked if name in os.environ and not _ALWAYS.fullmatch(name))
