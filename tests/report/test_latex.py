import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_typesets_special_characters_literally(run_cli, mixed_leaderboard, packages):
    run_cli("leaderboard", "--file", "all.tex")
    run_cli("leaderboard", "--file", "wide.tex", "--baseline", "majority")
    Path("paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}\input{{wide}}\input{{all}}\end{{document}}"
    )
    process = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, input=b"", check=False)
    assert process.returncode == 0, process.stdout[-2000:]
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], capture_output=True, text=True, check=True).stdout
    assert "<img src=x onerror=alert(1)> \\input{a} [1]" in text
