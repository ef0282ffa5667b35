import html

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmarks.core.escaping import csv_cell, latex, markdown, terminal

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered_cell(text):
    page = RENDERER.render(f"| name |\n|---|\n| {markdown(text)} |\n")
    return page.split("<td>")[1].split("</td>")[0]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(alphabet="ab1_*`[]()<>|\\&;#!~$=-+.:", min_size=1, max_size=12))
def test_a_markdown_cell_renders_as_the_text_itself(text):
    assert rendered_cell(text) == html.escape(text, quote=False)


@pytest.mark.parametrize("text", ["# a", "- a", "1. a", "---", "> a", "a|b<script>", "[a](b)"])
def test_a_markdown_line_stays_a_paragraph(text):
    assert RENDERER.render(markdown(text)) == f"<p>{html.escape(text)}</p>\n"


@pytest.mark.parametrize("text", ["kendall_tau", "-0.5 ± 0.1", "+1.2%", "l2+adaprl"])
def test_markdown_leaves_harmless_text_readable(text):
    assert markdown(text) == text


def test_line_breaks_cannot_end_a_table_row():
    assert markdown("a\nb") == latex("a\nb") == "a b"


def test_latex_escapes_its_special_characters():
    assert latex(r"\input{x}_1 & 5%") == r"\textbackslash{}input\{x\}\_1 \& 5\%"
    assert latex("a|b<c>") == r"a\textbar{}b\textless{}c\textgreater{}"


def test_latex_writes_the_reports_symbols_in_ascii():
    assert latex("± α σ τ θ δ β × ² − → ↑ ↓ † –").isascii()
    assert latex("−1 ± 2, R²") == r"$-$1 $\pm$ 2, R$^{2}$"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1", "\tx", "-1\n=2"])
def test_a_formula_becomes_text(text):
    assert csv_cell(text) == "'" + text


@pytest.mark.parametrize("text", ["-0.5", "+1.2%", "-1e-05", "-.5", "price", "a=b", ""])
def test_numbers_and_plain_text_pass_through(text):
    assert csv_cell(text) == text


def test_terminal_spells_out_control_characters():
    assert terminal("\x1b[31mé\r\n\u202e") == r"\x1b[31mé\r\n\u202e"
