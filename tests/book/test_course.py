import re

import pytest

from analyses.course import CHAPTERS, UNANSWERED, notebook


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_each_blank_fails_its_check_and_each_solution_passes(chapter, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    student, teacher = (notebook(chapter, solutions) for solutions in (False, True))
    blanks, solved = ([cell for cell in each.cells if cell.cell_type == "code"] for each in (student, teacher))
    namespace, exercises = {"__name__": "__main__"}, 0
    for index, (blank, cell) in enumerate(zip(blanks, solved, strict=True)):
        if cell.metadata.get("tags") == ["answer"]:
            with pytest.raises((AssertionError, NotImplementedError), match=UNANSWERED):
                exec(f"{blank.source}\n{blanks[index + 1].source}", dict(namespace))
            exercises += 1
        else:
            assert blank.source == cell.source
        exec(cell.source, namespace)
    assert capsys.readouterr().out.count("Right.") == exercises >= 4
    prose = [
        " ".join(cell.source for cell in each.cells if cell.cell_type == "markdown") for each in (student, teacher)
    ]
    assert [text.count("**Solution.**") for text in prose] == [0, exercises]
    assert not re.search(r"```\{|:::|\{[a-z:]+\}`", prose[1])
