import pandas as pd
import pytest

import rieszlib as rl
from tests.helpers import run_r

SCRIPT = """
d <- data.frame(dose = c(0.5, NA, 2), count = c(1L, NA, 3L), sure = c(TRUE, NA, FALSE), town = c("Köln", NA, "Łódź"),
  arm = factor(c("drug", NA, "placebo")), stage = ordered(c("low", "high", NA), c("low", "high")),
  cured = factor(c("Yes", "No", "No")), day = as.Date(c("2024-02-01", NA, "1960-01-01")),
  seen = as.POSIXct(c("2024-02-01 10:30", NA, NA), tz = "UTC"), row.names = c("a", "b", "c"))
d$scaled <- scale(1:3)
d$notes <- list(1, "x", NULL)
d$answer <- structure(c(1, 2, 3), labels = c(agree = 1, neither = 2, disagree = 3),
  class = c("haven_labelled", "vctrs_vctr", "double"))
class(d) <- c("tbl_df", "tbl", "data.frame")
other <- data.frame(x = 1:2)
model <- lm(x ~ 1, other)
saveRDS(d, "d.rds"); saveRDS(model$coefficients, "none.rds")
save(d, model, file = "one.RData", compress = "xz"); save(d, other, file = "two.rda", version = 2)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("r")
    run_r(f'invisible(Sys.setlocale("LC_ALL", "C.UTF-8")); setwd("{folder.as_posix()}")\n{SCRIPT}', needs="stats")
    return folder


@pytest.mark.parametrize(("name", "sheet"), [("d.rds", None), ("one.RData", None), ("two.rda", "d")])
def test_each_kind_of_column(folder, name, sheet):
    table = rl.read_table(folder / name, sheet=sheet)
    assert table.astype(object).where(table.notna(), None).to_dict("list") == {
        "dose": [0.5, None, 2],
        "count": [1, None, 3],
        "sure": [True, None, False],
        "town": ["Köln", None, "Łódź"],
        "arm": ["drug", None, "placebo"],
        "stage": ["low", "high", None],
        "cured": ["yes", "no", "no"],
        "day": [pd.Timestamp("2024-02-01"), None, pd.Timestamp("1960-01-01")],
        "seen": [pd.Timestamp("2024-02-01 10:30"), None, None],
        "scaled": [-1, 0, 1],
        "answer": ["agree", "neither", "disagree"],
    }
    assert table.stage.max() == "high" and not table.arm.cat.ordered


def test_what_is_unclear_is_named(folder):
    with pytest.raises(ValueError, match=r"'d', 'other'\. Choose one with sheet="):
        rl.read_table(folder / "two.rda")
    with pytest.raises(ValueError, match="holds no data frame"):
        rl.read_table(folder / "none.rds")
    (folder / "cut.rds").write_bytes((folder / "d.rds").read_bytes()[:100])
    with pytest.raises(ValueError, match=r"cannot be read as a \.rds file"):
        rl.read_table(folder / "cut.rds")
