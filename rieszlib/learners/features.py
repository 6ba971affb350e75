"""What a learner sees in place of the encoded rows: a user's ``features=``, or a skewed dose on an even scale.

Each is applied alike to observed rows and evaluation points.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from rieszlib.data.doses import DoseScale
from rieszlib.data.encoding import Encoder, check_size
from rieszlib.data.table import as_table
from rieszlib.learners.copying import own_copy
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
        self.transformer = own_copy(transformer, seed)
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
        layout = rows.layout.but(names=self.encoder.names, moved=moved)
        return replace(rows, sites=sites, layout=layout, terms=replace(rows.terms, scale=None))

    def _input(self, sites: Sites) -> pd.DataFrame:
        return pd.DataFrame(sites.X, columns=self.layout.names) if self.encoded else sites.table()[self.layout.columns]


@dataclass(frozen=True)
class RescaledDose:
    scale: DoseScale
    column: int

    @classmethod
    def of(cls, rows: Rows) -> RescaledDose | None:
        """None, unless the estimand asks for it. With arms, learners do not treat the dose as an amount."""
        if rows.terms.scale is None or rows.separate_arms:
            return None
        return cls(rows.terms.scale, int(rows.layout.moved.argmax()))

    def __call__(self, sites: Sites) -> Sites:
        X = sites.X.copy("F")
        X[:, self.column] = self.scale(X[:, self.column])
        return replace(sites, X=X, dose=X[:, self.column])

    def applied_to(self, rows: Rows) -> Rows:
        return replace(rows, sites=self(rows.sites), terms=replace(rows.terms, scale=None))


def _dense(output: Any) -> pd.DataFrame:
    return as_table(output.toarray() if issparse(output) else output)
