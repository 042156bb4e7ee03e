import numpy as np
import pytest

import pointprior
from support.clouds import clear_labels, label_by_argmax
from support.report_page import ReportPage


@pytest.fixture(scope="module")
def small_truth():
    return pointprior.simulate(6000, seed=5, probabilities=True)


@pytest.fixture
def create_report(tmp_path):
    def create_page(result, truth=None, **options):
        pointprior.evaluate(result, truth, report=tmp_path / "report.html", **options)
        return ReportPage(tmp_path / "report.html")

    return create_page


def replace_labels(cloud, labels):
    return cloud.with_attributes({"classification": labels.astype(np.uint8)})


def test_report_has_every_section_and_no_external_resource(unlabelled_cloud, simulated_truth, create_report, tmp_path):
    result = pointprior.refine(unlabelled_cloud, tmp_path / "out.laz", knowledge="asprs")
    page = create_report(tmp_path / "out.laz", simulated_truth)
    scores = pointprior.evaluate(result, simulated_truth)
    expected_texts = [
        "Confusion matrices",
        "95 % within",
        "Pair costs",
        "Unreliable neighbours",
        "height(x) > 0.25 -> !ground(x)",
        f"{scores.mean_f1:.2f} %",
        f"{result.report['energy_after']:,.0f}"[:5],
    ]
    assert [text for text in expected_texts if text not in page.text] == []
    assert len(page.urls) == 5
    assert all(url.startswith("data:image/png") for url in page.urls)


def test_report_without_truth_lists_locations_and_escapes_names(small_truth, create_report, tmp_path):
    class_name = "<script>alert(1)</script> $\\nosuch$"
    scheme_path = tmp_path / "scheme.toml"
    scheme_path.write_text(f"classes = [{{ code = 2, name = '{class_name}' }}]")
    cloud = clear_labels(pointprior.Cloud(small_truth.xyz, small_truth.attributes, "<b>tile.laz"))
    page = create_report(pointprior.refine(cloud, scheme=scheme_path, keep_unknown=False))
    expected_texts = [class_name, "<b>tile.laz", "most uncertain points", "most frequent changes"]
    assert [text for text in expected_texts if text not in page.text] == []
    assert "script" not in page.tags
    assert "Confusion" not in page.text


def test_baseline_prefers_input_labels_to_probabilities(small_truth, create_report):
    result = pointprior.refine(small_truth, extras="previous_class")
    page = create_report(result)
    assert page.find_number("Points changed") == result.report["relabelled"]
    assert result.report["relabelled"] != result.report["corrected"]
    assert "the input's labels" in page.text


def test_baseline_of_unclassified_input_is_the_classifier(small_truth, create_report):
    result = pointprior.refine(clear_labels(small_truth), extras="previous_class")
    page = create_report(result)
    assert page.find_number("Points changed") == np.sum(result.labels != label_by_argmax(small_truth).labels) > 0
    assert "the classifier's most probable class" in page.text


def test_before_overrides_the_other_baselines(small_truth, run_cli, tmp_path):
    earlier_labels = small_truth.labels.copy()
    earlier_labels[:1500] = 0
    reversed_order = np.arange(len(small_truth))[::-1]
    pointprior.write(replace_labels(small_truth, earlier_labels).select(reversed_order), tmp_path / "delivered.laz")
    result_path = tmp_path / "result.laz"
    pointprior.write(small_truth.with_attributes({"previous_class": small_truth.labels}), result_path)

    report_arguments = ["--report", tmp_path / "report.html", "--before", tmp_path / "delivered.laz"]
    exit_code, _, stderr = run_cli("evaluate", result_path, "--truth", result_path, *report_arguments)
    assert exit_code == 0, stderr
    page = ReportPage(tmp_path / "report.html")
    assert page.find_number("Points changed") == 1500
    assert "+25.00 from 75.00" in page.text
    assert "the labels of delivered.laz" in page.text


def test_energy_uses_the_locks_of_the_run(small_truth, create_report):
    withheld = np.arange(len(small_truth)) % 7 == 0
    cloud = small_truth.with_attributes({"withheld": withheld})
    result = pointprior.refine(cloud, knowledge="asprs", lock="ground", extras="previous_class")
    page = create_report(result)
    reported_energy = page.find_number(r"Ratio to after[\s\S]*?After")
    assert reported_energy == pytest.approx(result.report["energy_after"], abs=1)


def test_knowledge_may_name_a_model(small_truth, create_report):
    assert "Pair costs" in create_report(small_truth, knowledge="default").text


def test_report_of_empty_cloud_has_no_figure(small_truth, create_report):
    empty_cloud = small_truth.select(slice(0))
    page = create_report(empty_cloud, empty_cloud, knowledge="asprs")
    assert "0 points" in page.text
    assert page.urls == []
