import numpy as np
import pytest
import torch

import pointprior
from pointprior.data.class_scheme import ClassScheme
from pointprior.models.model_file import load_model
from pointprior.models.predictor import Predictor
from pointprior.point_features.feature_cloud import FeatureCloud
from pointprior.training.augmentation.roles import ClassRoles
from pointprior.training.augmented_scenes import compute_site_balanced_weights
from pointprior.training.label_narrowing import apply_attachments, narrow_by_height, narrow_by_teacher
from pointprior.training.labelled_points import build_class_mask, compute_class_indices, expand_class_masks
from pointprior.training.losses import compute_dice_loss, compute_set_cross_entropy
from pointprior.training.recipe import Attachment

SCHEME = ClassScheme.load("asprs")
CODES = (1, 2, 3, 4, 5, 6)
ROLES = ClassRoles.from_scheme(SCHEME, CODES)


def get_mask(*codes):
    return build_class_mask(CODES, codes)


def test_class_masks_convert_to_indices_and_tables():
    masks = np.array([0, 1, 2**63, 5], np.uint64)
    assert compute_class_indices(masks).tolist() == [-1, 0, 63, -1]
    assert [np.flatnonzero(row).tolist() for row in expand_class_masks(masks, 64)] == [[], [0], [63], [0, 2]]


def test_set_cross_entropy_equals_torch_for_single_classes():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(50, 4, generator=generator)
    targets = torch.randint(-1, 4, (50,), generator=generator)
    weights = torch.tensor([1.0, 2.0, 0.5, 3.0])
    expected = torch.nn.functional.cross_entropy(logits, targets, weights, ignore_index=-1)
    assert compute_set_cross_entropy(logits, targets[:, None] == torch.arange(4), weights) == pytest.approx(expected)


def test_losses_do_not_prefer_a_class_within_a_set():
    allowed = torch.tensor([[True, True, False]] * 5000)
    for row, is_allowed in (([20.0, 0, 0], True), ([0, 20.0, 0], True), ([20.0, 20, 0], True), ([0, 0, 20.0], False)):
        logits = torch.tensor([row] * 5000)
        assert (compute_set_cross_entropy(logits, allowed, torch.ones(3)) < 0.01) == is_allowed
        assert (compute_dice_loss(logits, allowed) < 0.01) == is_allowed


def test_sites_are_weighted_by_the_square_root_of_their_size():
    weights = compute_site_balanced_weights(["a", "b", "a"], np.array([300, 100, 100]))
    assert weights == pytest.approx([15, 10, 5])


def test_height_decides_whether_a_set_includes_ground():
    xyz = np.array([[0, 0, 0], [0.3, 0, 0.05], [0.3, 0, 5], [0.3, 0, 0.3], [0.3, 0, 0.02]])
    masks = np.array([get_mask(2), get_mask(3, 6), get_mask(2, 5, 6), get_mask(2, 3), get_mask(3)])
    expected = [get_mask(2), get_mask(2, 3, 6), get_mask(5, 6), get_mask(2, 3), get_mask(3)]
    assert narrow_by_height(xyz, masks, ROLES).tolist() == expected


def test_attached_points_take_the_target_class_only_when_high():
    xyz = np.array([[0, 0, 6], [1, 0, 4], [1, 0, 1], [9, 0, 4.0]])
    cloud = FeatureCloud(pointprior.Cloud(xyz), features={"relative_elevation": xyz[:, 2]})
    labels = cloud.sort(np.array([6, 1, 1, 1]))
    masks = np.array([get_mask(code) for code in labels])
    attachment = Attachment(source="other", target="building", within=1.5, above=2.2)
    result = cloud.unsort(apply_attachments(cloud, masks, labels, [attachment], SCHEME, CODES))
    assert result.tolist() == [get_mask(6), get_mask(6), 0, get_mask(1)]


def test_a_teacher_narrows_sets_and_never_leaves_them(simulated_truth):
    cloud = FeatureCloud(simulated_truth)
    truth = cloud.sort(simulated_truth.labels)
    masks = np.where(truth == 2, get_mask(2), get_mask(1, 3, 4, 5, 6))
    narrowed = narrow_by_teacher(cloud, masks, Predictor.from_model(load_model("default"), "cpu"), CODES, ROLES)
    assert narrowed.all()
    assert not (narrowed & ~masks).any()
    is_building = narrowed == get_mask(6)
    assert is_building.sum() > 0.7 * (truth == 6).sum()
    assert (truth[is_building] == 6).mean() > 0.98


def test_ground_is_learned_from_ground_against_the_rest(recipe, simulated_truth, tmp_path):
    labels = np.where(simulated_truth.labels == 2, 2, 1).astype(np.uint8)
    pointprior.write(simulated_truth.with_attributes({"classification": labels}), tmp_path / "archive.laz")
    (tmp_path / "manifest.tsv").write_text("file\tlabel_meaning\narchive.laz\t1=building|high_vegetation\n")
    data = {"train": [], "manifest": str(tmp_path / "manifest.tsv")}
    result = pointprior.train(recipe.with_overrides(data=data, training={"steps": 60}))
    assert result.model.config.codes == (2, 5, 6)
    assert result.scores.overall_accuracy > 92


def test_a_manifest_may_not_contain_a_validation_file(recipe, tmp_path):
    (tmp_path / "manifest.tsv").write_text("file\nlabelled.laz\n")
    data = {"train": [], "manifest": str(tmp_path / "manifest.tsv"), "validation": recipe.data.train}
    with pytest.raises(pointprior.InputError, match="in both"):
        pointprior.train(recipe.with_overrides(data=data))
