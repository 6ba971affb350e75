import docx
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

import rieszlib as rl
from tests.helpers import estimate, trial

LABELS = ["a_b_ & c", "<b>x</b> | *y*", "=1+1", "[0, 5) 10% $x$ \\d"]


@pytest.fixture(scope="module")
def fit():
    return estimate(trial().assign(site=lambda d: d.index // 10), cluster="site")


@pytest.fixture(scope="module")
def table(fit):
    return rl.table(dict(zip(LABELS, [fit, -fit, fit.log(), fit / 2], strict=True)))


def test_the_cells_hold_the_results(fit, table):
    low, high = fit.conf_int()
    expected = ["y", "ATE", f"{fit.estimate:.2f}", f"{fit.std_error:.2f}", f"[{low:.2f}, {high:.2f}]", "< 0.001", "400"]
    assert rl.table({"A": fit}, decimals=2).to_frame()["A"].tolist() == [*expected, "40", "1"]
    assert table.to_frame().loc["Estimate", LABELS[1]].startswith("−")
    assert "90% interval" in repr(rl.table({"A": fit}, level=0.9))


def test_labels_stay_text(table, tmp_path):
    for page in (table.to_html(), MarkdownIt("js-default", {"html": True}).render(table.to_markdown())):
        assert [cell.text.strip() for cell in BeautifulSoup(page, "html.parser").find_all("th")][1:] == LABELS
    (grid,) = docx.Document(table.save(tmp_path / "t.docx")).tables
    assert [[cell.text for cell in row.cells][1:] for row in grid.rows] == [LABELS, *table.to_frame().values.tolist()]
    assert pd.read_csv(table.save(tmp_path / "t.csv"), index_col=0).columns[2] == "'=1+1"
    latex = table.to_latex()
    assert all(each in latex for each in (r"a\_b\_ \& c", r"\ensuremath{<}b", r"10\% \$x\$ \textbackslash{}d", "$-$"))
    assert latex.isascii()


def test_a_frame_is_typeset_too(fit):
    groups = rl.table(fit.by(lambda d: pd.cut(d.x, [-9, 0, 9], right=False)))
    assert "{}[0, 9)" in groups.to_latex()
    assert rl.table(fit.balance()).to_frame().smd_before["x"] == f"{fit.balance().smd_before['x']:.3f}".replace(
        "-", "−"
    )


def test_mistakes_are_named(fit, table, tmp_path):
    with pytest.raises(TypeError, match="dict of results"):
        rl.table([fit])
    with pytest.raises(ValueError, match=r"\.docx"):
        table.save(tmp_path / "t.pdf")
