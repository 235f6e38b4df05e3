"""Help, and what a mistyped command is told, in both languages."""

import re

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from vlmeval.cli.commands import app
from vlmeval.reports.wrapping import wrapped

COMMANDS = list(typer.main.get_command(app).commands)
ENGLISH = re.compile(r"\b(?:the|is|of|and|Default|Usage|Options|Error)\b")


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_is_chinese_has_the_same_flags_and_fits_the_screen(cli, command):
    english, chinese = cli(*command, "--help"), cli(*command, "--help", "--lang", "zh")
    assert (english.status, chinese.status) == (0, 0)
    assert chinese.out.startswith("用法：") and not ENGLISH.findall(chinese.out)
    assert re.findall(r"(?m)^  --\S+", chinese.out) == re.findall(r"(?m)^  --\S+", english.out)
    assert max(map(cell_len, (english.out + chinese.out).splitlines())) <= 80


@pytest.mark.parametrize(
    "words", [["--lang", "zh", "run"], ["run", "--lang=zh"], ["run", "--lang", "en", "--lang", "zh"]], ids=str
)
def test_the_language_may_stand_anywhere(cli, words):
    assert cli(*words).err.startswith("错误：缺少 MODEL。")


@pytest.mark.parametrize(
    ("words", "english", "chinese"),
    [
        ("rnu", "There is no command rnu. Did you mean run?", "没有 rnu 这个命令。是不是想写 run？"),
        ("run m --limt 3", "There is no option --limt. Did you mean --limit", "没有 --limt 这个选项"),
        ("run m --limit ten", "--limit must be a whole number.", "--limit 必须是整数"),
        ("run m --temperature hot", "cannot take that value. For --samples.", "不能取这个值。用于 --samples"),
        ("run m --limit", "--limit needs a value, as in --limit N.", "--limit 需要一个值"),
        ("run m --blind=1", "--blind takes no value.", "--blind 后面不带值"),
        ("inspect my model.pth", "too many arguments. Put a name with spaces in quotes.", "参数太多"),
        ("split f --out d", "--hold-out N is missing.", "缺少 --hold-out N"),
        ("run m --limit 0", "--limit must be a whole number, 1 or more", "--limit 必须是不小于 1 的整数"),
        ("run m --temperature 1", "--temperature is for sampled replies", "--temperature 用于采样得到的回答"),
    ],
)
def test_a_mistake_is_named_in_the_readers_language(cli, monkeypatch, words, english, chinese):
    outcome = cli(*words.split())
    assert outcome.status == 2 and english in outcome.err
    monkeypatch.setenv("VLMEVAL_LANG", "zh")
    outcome = cli(*words.split())
    assert outcome.status == 2 and chinese in outcome.err and not ENGLISH.findall(outcome.err)


def test_the_flag_stands_over_a_variable_that_names_no_language_of_ours(cli, monkeypatch):
    monkeypatch.setenv("VLMEVAL_LANG", "fr")
    assert (cli("tasks", "--lang", "en").status, cli("tasks").status) == (0, 2)


def test_no_command_is_refused_with_the_help(cli):
    outcome = cli()
    assert outcome.status == 2 and outcome.err == cli("--help").out


def test_tasks_are_listed_and_shown_in_chinese(cli):
    assert not ENGLISH.findall(cli("tasks", "--long", "--lang", "zh").out)
    protocol, _ = cli("tasks", "builtin-pairs", "--lang", "zh").out.split("不带对话模板")
    assert "无需下载" in protocol and not ENGLISH.findall(protocol)


@given(
    st.lists(st.sampled_from(["模型", "，", "。", "（", "word ", "--flag ", "naïve ", "x" * 17 + " "])),
    st.integers(24, 80),
)
def test_wrapping_loses_nothing_and_breaks_no_word(pieces, width):
    text = re.sub("[，。]{2,}", "。", "".join(pieces))
    lines = wrapped(text, width)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")
    assert re.findall("[a-zï-]+", " ".join(lines)) == re.findall("[a-zï-]+", text)
    assert all(cell_len(line) <= width for line in lines)
