"""A site's rows for one contract."""

import hmac
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Self

import numpy as np
import polars as pl

from biobank_agent.cohorts.evaluation import Categories, Column, recorded
from biobank_agent.study.contract import Contract
from biobank_agent.study.disclosure.origins import Origins
from biobank_agent.study.model.fields import FromRecords
from biobank_agent.study.model.rows import Rows
from biobank_agent.study.site.data import SiteData
from biobank_agent.study.site.harmonising.dated_records import DatedRecords
from biobank_agent.study.site.readers.column import SiteColumn


@dataclass(frozen=True)
class Patients:
    """A field that the site does not have is missing for everyone."""

    rows: Rows
    ids: pl.Series | None
    sources: dict[str, list[SiteColumn]]
    records: dict[str, DatedRecords]
    unusable: dict[str, int]
    display_name: str

    @classmethod
    def read(cls, site: str, data: SiteData, contract: Contract) -> Self:
        harmonised = data.harmonise(contract.fields, contract.adapters[site], site)
        rows = harmonised.rows
        columns: dict[str, Column] = dict(rows.columns)
        panels = dict(rows.panels)
        for name, field in contract.fields.items():
            if field.type == "category":
                columns.setdefault(name, Categories(np.broadcast_to(np.int16(-1), rows.size), field.levels))
            elif field.type == "number":
                columns.setdefault(name, np.broadcast_to(np.nan, rows.size))
            elif field.type == "panel":
                panels.setdefault(name, np.broadcast_to(np.nan, (rows.size, len(field.members))))
        unusable = {name: int(np.count_nonzero(mask)) for name, mask in harmonised.invalid.items()}
        rows = replace(rows, columns=columns, panels=panels, site=site)
        return cls(rows, harmonised.patients, harmonised.sources, harmonised.records, unusable, data.display_name)

    def has_any(self, field: str) -> bool:
        if field in self.records:
            return True  # that nobody has such a record is itself a finding
        if field in self.rows.panels:
            return not np.isnan(self.rows.panels[field]).all()
        return field in self.rows.limits or bool(recorded(self.rows.column(field)).any())

    def noise_keys(self, contract: Contract, secret: bytes) -> list[bytes]:
        """This site's part of the key of its people, and then of each field's.

        A field's covers how it is read and every value of its columns, whoever is in a cohort.
        """
        site = self.rows.site
        origins, held = Origins(contract, [site]), contract.fields_at(site)
        people = sha256(b"%d" % self.rows.size)
        if self.ids is not None:
            for start in range(0, len(self.ids), 2**16):
                people.update(self.ids.slice(start, 2**16).str.join("\0").item().encode())
        values = {name: self._digest(name) for name in contract.adapters[site].keys() - self.records.keys()}
        keys = [hmac.digest(secret, people.digest(), "sha256")]
        for name in contract.fields:
            read = [values[it] for it in origins.adapted(name) if it in values]
            for derive in (contract.fields[it].derive for it in contract.sources_of([name])):
                if isinstance(derive, FromRecords) and derive.records in self.records:
                    read.append(self.records[derive.records].digest(derive.roles))
            content = b"".join([origins.of(name).encode(), *sorted(set(read))])
            keys.append(hmac.digest(secret, content, "sha256") if name in held else bytes(32))
        return keys

    def _digest(self, field: str) -> bytes:
        hashed = sha256()
        for column in self.sources.get(field, []):
            hashed.update(column.digest())
        # Genotypes and panels have no columns as they stood, and a duration also reads its starting date.
        values = self.rows.panels[field] if field in self.rows.panels else self.rows.column(field)
        if not isinstance(values, Categories):
            hashed.update(np.ascontiguousarray(values).data)
        elif field not in self.sources:
            hashed.update(np.ascontiguousarray(values.codes).data)
        if field in self.rows.unusable:
            hashed.update(self.rows.unusable[field].tobytes())
        return hashed.digest()
