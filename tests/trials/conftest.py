import pytest
from mock_registry import mock_registry, shared_papers, shared_records

from biobank_agent.trials.api import Session


@pytest.fixture(scope="session")
def records(shared_data):
    return shared_records(shared_data)


@pytest.fixture(scope="session")
def papers(shared_data):
    return shared_papers(shared_data)


@pytest.fixture
def registry(records, papers, monkeypatch):
    with mock_registry(records, papers) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def waits():
    return []


@pytest.fixture
def session(tmp_path, waits):
    """session("record") notes its waits and does not sleep."""
    return lambda mode="live", **options: Session(mode, tmp_path / "cache", sleep=waits.append, **options)


@pytest.fixture
def add_trial(registry):
    def add(number=1, *, condition="Zorbitis", status="RECRUITING", phase="PHASE2", drugs=None, **modules):
        drugs = drugs or [("Zorbumab", "BIOLOGICAL", "EXPERIMENTAL")]
        protocol = {
            "identificationModule": {"nctId": f"NCT9000000{number}", "briefTitle": "A study of zorbitis"},
            "statusModule": {"overallStatus": status},
            "conditionsModule": {"conditions": [condition]},
            "designModule": {"phases": [phase]},
            "armsInterventionsModule": {
                "armGroups": [{"label": arm, "type": arm} for _, _, *arms in drugs for arm in arms],
                "interventions": [{"name": name, "type": kind, "armGroupLabels": arms} for name, kind, *arms in drugs],
            },
        } | {f"{name}Module": module for name, module in modules.items()}
        registry.records.append({"protocolSection": protocol})
        return protocol["identificationModule"]["nctId"]

    return add
