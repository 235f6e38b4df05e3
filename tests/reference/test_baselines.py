"""The baselines and controls, on real data and a trained checkpoint."""

import pytest

import vlmeval


def test_random_weights_beat_no_baseline(shared):
    model = shared / "data/minimind/minimind3-dense/out/full_sft_64.pth"
    tasks = vlmeval.evaluate(model, ["openbookqa", "ceval-valid"], data_root=shared / "data/hub").tasks
    flattered = tasks["openbookqa"]["metrics"]["acc_norm"], tasks["ceval-valid"]["metrics"]["acc"]
    assert all(figure["low"] > figure["chance"] and not figure["beats_baseline"] for figure in flattered)
    assert [figure["baseline"] for figure in flattered] == pytest.approx([0.364, 0.263], abs=0.0005)


def test_a_trained_checkpoint_beats_its_baseline_and_needs_the_right_picture(shared):
    folder = shared / "data/minimind/minimind3v-shapes"
    questions = folder / "test/questions.jsonl"
    entry = vlmeval.evaluate(folder / "out/sft_vlm_64.pth", questions, controls="wrong-picture").tasks["questions"]
    figure, without = entry["metrics"]["match"], entry["controls"]["wrong-picture"]["without"]
    assert figure["beats_baseline"] and without["low"] < figure["baseline"] < without["high"] < 0.45
