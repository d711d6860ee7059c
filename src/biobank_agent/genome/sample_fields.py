"""The values in a sample's column. Each record's FORMAT, its layout, says which value stands where."""

import polars as pl


class SampleFields:
    """Expressions over rows that have `format`, and `values`: the sample's column split at its colons."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self.layouts = {text: text.split(":") for text in rows["format"].drop_nulls().unique()}

    def has(self, *keys: str) -> bool:
        return bool(self._layouts_with(*keys))

    def declares(self, *keys: str) -> pl.Expr:
        """Whether the record's layout has one of these keys, with a value or not."""
        return pl.col("format").is_in(self._layouts_with(*keys))

    def stands_in(self, key: str, *usual: str) -> bool:
        """Whether some layout has `key` and none of the `usual` keys."""
        return bool(set(self._layouts_with(key)) - set(self._layouts_with(*usual)))

    def text(self, *keys: str) -> pl.Expr:
        """The first of these keys that has a value."""
        found = [pl.lit(None, pl.String)]
        for key in keys:
            places = {layout: self.layouts[layout].index(key) for layout in self._layouts_with(key)}
            if places:
                place = pl.col("format").replace_strict(places, default=10**6, return_dtype=pl.Int32)
                text = pl.col("values").list.get(place, null_on_oob=True)
                found.append(pl.when(text != ".").then(text))
        return pl.coalesce(found)

    def number(self, *keys: str) -> pl.Expr:
        return self.text(*keys).cast(pl.Float64, strict=False).cast(pl.Int32, strict=False)

    def counts(self, *keys: str) -> pl.Expr:
        """A list of at least two whole numbers."""
        numbers = self.text(*keys).str.split(",").cast(pl.List(pl.Int32), strict=False)
        return pl.when((numbers.list.len() > 1) & (numbers.list.drop_nulls().list.len() > 0)).then(numbers)

    def decimals(self, *keys: str) -> pl.Expr:
        return self.text(*keys).str.split(",").cast(pl.List(pl.Float32), strict=False)

    def _layouts_with(self, *keys: str) -> list[str]:
        return [layout for layout, names in self.layouts.items() if not set(keys).isdisjoint(names)]
