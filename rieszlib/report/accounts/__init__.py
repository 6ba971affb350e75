"""For each entry point, what its report must say: the question, the assumptions, the method and its own exhibits."""

from rieszlib.inference.fit import Fit
from rieszlib.report.accounts.base import Account, Exhibit
from rieszlib.report.accounts.censored import Censored
from rieszlib.report.accounts.curves import Curve, PartiallyLinear, SeveralArms
from rieszlib.report.accounts.differences import Differences
from rieszlib.report.accounts.histories import Histories
from rieszlib.report.accounts.mechanisms import Mechanism
from rieszlib.report.accounts.one_treatment import OneTreatment, Structural

__all__ = ["Account", "Exhibit", "account_of"]

ACCOUNTS: dict[str, type[Account]] = {
    "dml": OneTreatment,
    "structural": Structural,
    "did": Differences,
    "dose_response": Curve,
    "arm_means": SeveralArms,
    "partially_linear": PartiallyLinear,
    "survival": Censored,
    "longitudinal": Histories,
    "mediation": Mechanism,
}


def account_of(fit: Fit, typed_policy: str = "") -> Account:
    return ACCOUNTS[fit.design](fit, typed_policy)
