"""A user's ``features=`` transformer, applied alike to observed rows and evaluation points."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import clone

from rieszlib.data.encoding import Encoder, check_size
from rieszlib.data.table import as_table
from rieszlib.rows import Rows, Sites


class Features:
    """The transformer sees Z in the user's own columns. One that rejects its text or gaps sees it encoded."""

    def __init__(self, transformer: Any, rows: Rows, seed: int) -> None:
        if not hasattr(transformer, "transform"):
            raise TypeError(
                f"features must be a scikit-learn transformer, not {transformer!r}. "
                "Wrap a function in sklearn.preprocessing.FunctionTransformer."
            )
        self.layout, self.encoded = rows.layout, False
        observed = rows.sites.take(np.arange(rows.n))
        self.transformer = seeded_clone(transformer, seed)
        try:
            output = self.transformer.fit_transform(self._input(observed))
        except ValueError:
            self.encoded = True
            output = self.transformer.fit_transform(self._input(observed))
        check_size(len(rows.sites), output.shape[1])
        table = _dense(output)
        self.encoder = Encoder(table, table.columns)

    def __call__(self, sites: Sites) -> Sites:
        return replace(sites, X=self.encoder.encode(_dense(self.transformer.transform(self._input(sites)))))

    def applied_to(self, rows: Rows) -> Rows:
        sites = self(rows.sites)
        moved = ~np.isclose(sites.X[rows.n :], sites.X[sites.unit[rows.n :]], rtol=1e-12, atol=0).all(axis=0)
        return replace(rows, sites=sites, layout=rows.layout.but(names=self.encoder.names, moved=moved))

    def _input(self, sites: Sites) -> pd.DataFrame:
        return pd.DataFrame(sites.X, columns=self.layout.names) if self.encoded else sites.table()[self.layout.columns]


def _dense(output: Any) -> pd.DataFrame:
    return as_table(output.toarray() if issparse(output) else output)


def seeded_clone(model: Any, seed: int) -> Any:
    """A fresh copy in which every ``random_state`` that the user left open is set."""
    model = clone(model)
    unset = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unset, seed))
