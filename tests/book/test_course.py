import re

import pytest
from myst_nb.core.read import read_myst_markdown_notebook

from analyses.course import CHAPTERS, UNANSWERED, notebook


def code_cells(source):
    return [cell for cell in source.cells if cell.cell_type == "code"]


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_the_teacher_has_the_code_that_the_book_runs_and_the_student_has_blanks(chapter):
    in_book = code_cells(read_myst_markdown_notebook(chapter.read_text(encoding="utf-8")))
    shown = [cell.source for cell in in_book if cell.metadata.get("tags") != ["remove-cell"]]
    student, teacher = (notebook(chapter, solutions) for solutions in (False, True))
    exercises = 0
    for code, blank, cell in zip(shown, code_cells(student), code_cells(teacher), strict=True):
        assert code in cell.source
        if cell.metadata.get("tags") == ["answer"]:
            assert blank.source.endswith((" = ...", f'("{UNANSWERED}")'))
            exercises += 1
        else:
            assert blank.source == cell.source
    prose = [
        " ".join(cell.source for cell in each.cells if cell.cell_type == "markdown") for each in (student, teacher)
    ]
    assert exercises >= 4 and [text.count("**Solution.**") for text in prose] == [0, exercises]
    assert not re.search(r"```\{|:::|\{[a-z:]+\}`", prose[1])


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("chapter", CHAPTERS[1:4], ids=lambda path: path.stem)
def test_each_blank_fails_its_check_and_each_solution_passes(chapter, tmp_path, monkeypatch, capsys):
    """A few chapters show this, since building the book runs every solution and its check."""
    monkeypatch.chdir(tmp_path)
    blanks, solved = (code_cells(notebook(chapter, solutions)) for solutions in (False, True))
    namespace, exercises = {"__name__": "__main__"}, 0
    for index, (blank, cell) in enumerate(zip(blanks, solved, strict=True)):
        if cell.metadata.get("tags") == ["answer"]:
            with pytest.raises((AssertionError, NotImplementedError), match=UNANSWERED):
                exec(f"{blank.source}\n{blanks[index + 1].source}", dict(namespace))
            exercises += 1
        exec(cell.source, namespace)
    assert capsys.readouterr().out.count("Right.") == exercises
