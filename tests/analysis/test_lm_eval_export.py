"""`vlmeval report RUN --lm-eval FILE`, against figures that are computed here as lm-eval computes them."""

import math
import statistics

import pytest

import making
from harness import ask, rank, task

# Whether the model is to answer each item rightly. The subjects differ in size and in accuracy, so that the mean of
# their means is not the mean of the items, and the pooled error is not that of all items together.
PLAIN = [1, 0, 1, 1, 0]
SUBJECTS = {"mmlu_anatomy": [1, 1, 1, 0], "mmlu_astronomy": [0, 1, 0, 0, 0, 0]}


def likeliest(model, prompt, *continuations):
    [response] = ask(model, rank(prompt, *continuations))
    return response.loglikelihoods.index(max(response.loglikelihoods))


def plain_rows(model, outcomes):
    rows = []
    for number, right in enumerate(outcomes):
        pick = likeliest(model, f"Question: Goal {number}\nAnswer:", " cut", " dry")
        rows.append({"goal": f"Goal {number}", "sol1": "cut", "sol2": "dry", "label": pick if right else 1 - pick})
    return rows


def exam_rows(model, subject, outcomes):
    opening = f"The following are multiple choice questions (with answers) about {subject}.\n\n"
    rows = []
    for number, right in enumerate(outcomes):
        pick = likeliest(model, f"{opening}Q{number}\nA. w\nB. x\nC. y\nD. z\nAnswer:", " A", " B", " C", " D")
        rows.append({"question": f"Q{number}", "choices": list("wxyz"), "answer": pick if right else (pick + 1) % 4})
    return rows


@pytest.fixture(scope="module")
def root(llm, tmp_path_factory):
    """A data root whose gold answers are set so that the model gets just the planned items right."""
    folder = tmp_path_factory.mktemp("data")
    making.copy_of(folder, task("piqa").sources[0], plain_rows(llm, PLAIN))
    for name, outcomes in SUBJECTS.items():
        [source] = task(name).sources
        making.copy_of(folder, source, exam_rows(llm, source.config, outcomes))
    # With a card, the subjects that the copy lacks are known to be absent, and are left out.
    card = "---\nconfigs:\n- config_name: anatomy\n- config_name: astronomy\n---\n"
    (folder / "cais/mmlu/README.md").write_text(card, encoding="utf-8")
    return folder


@pytest.fixture
def export(cli, llm, root):
    def run(*arguments):
        ran = cli("run", llm, *arguments, "--data-root", root, "--no-chat", "--out", "run")
        assert ran.status == 0, ran.said
        reported = cli("report", "run", "--lm-eval", "exported.json")
        assert reported.status == 0, reported.said
        return making.read_json("exported.json")

    return run


def error_of_mean(outcomes):
    return statistics.stdev(outcomes) / math.sqrt(len(outcomes))


def test_a_plain_task(export):
    found = export("piqa")
    assert list(found["results"]) == ["piqa"]
    figures = found["results"]["piqa"]
    metrics = {"acc": True, "acc_norm": True, "gold_prob": True, "gold_bpb": False}
    keys = {f"{metric}{suffix},none" for metric in metrics for suffix in ("", "_stderr")}
    assert set(figures) == {"alias", "sample_len", *keys}
    assert (figures["alias"], figures["sample_len"]) == ("piqa", 5)
    for metric in ("acc", "acc_norm"):  # The choices are equally long, so the two agree.
        assert figures[f"{metric},none"] == pytest.approx(3 / 5)
        assert figures[f"{metric}_stderr,none"] == pytest.approx(error_of_mean(PLAIN))
    assert found["higher_is_better"] == {"piqa": metrics}
    assert found["n-samples"] == {"piqa": {"original": 1838, "effective": 5}}
    assert found["n-shot"] == {"piqa": 0}
    assert found["versions"] == {"piqa": 1}
    assert found["configs"]["piqa"]["status"] == "partial"
    assert found["groups"] == found["group_subtasks"] == {}
    assert found["config"]["limit"] is None


def test_an_exam_is_a_group_of_its_subjects(export):
    found = export("mmlu", "piqa")
    assert found["group_subtasks"] == {"mmlu": list(SUBJECTS)}
    for part in ("results", "configs", "versions", "n-shot", "higher_is_better", "n-samples"):
        assert set(found[part]) == {"piqa", "mmlu", *SUBJECTS}
    for name, outcomes in SUBJECTS.items():
        figures = found["results"][name]
        assert (figures["alias"], figures["sample_len"]) == (name, len(outcomes))
        assert figures["acc,none"] == pytest.approx(statistics.mean(outcomes))
        assert figures["acc_stderr,none"] == pytest.approx(error_of_mean(outcomes))
        assert found["n-samples"][name]["effective"] == len(outcomes)
        assert found["higher_is_better"][name]["acc"] is True

    group = found["results"]["mmlu"]
    assert found["groups"] == {"mmlu": group}
    assert found["n-samples"]["mmlu"] == {"original": 14042, "effective": 10}
    assert group["acc,none"] == pytest.approx(4 / 10)
    within = sum((len(outcomes) - 1) * statistics.variance(outcomes) for outcomes in SUBJECTS.values())
    pooled_variance = within / (10 - len(SUBJECTS))
    assert group["acc_stderr,none"] == pytest.approx(math.sqrt(pooled_variance / 10))


def test_one_item_has_no_standard_error(export):
    found = export("piqa", "--limit", 1)
    assert found["results"]["piqa"]["acc,none"] == 1
    assert found["results"]["piqa"]["acc_stderr,none"] == "N/A"
    assert found["n-samples"]["piqa"] == {"original": 1838, "effective": 1}
    assert found["config"]["limit"] == 1


def test_mmlu_redux_has_its_subjects_before_the_word_generative(export, root):
    row = {"question": "1 + 2?", "choices": list("1234"), "answer": 2}
    for source in task("mmlu_redux_generative").sources:
        error_type = "ok" if source.config in ("anatomy", "world_religions") else "no_correct_answer"
        making.copy_of(root, source, [row | {"error_type": error_type}])
    found = export("mmlu_redux_generative", "--max-new-tokens", 1)
    subjects = ["mmlu_redux_anatomy_generative", "mmlu_redux_world_religions_generative"]
    assert found["group_subtasks"] == {"mmlu_redux_generative": subjects}
    assert set(found["results"]) == {"mmlu_redux_generative", *subjects}
