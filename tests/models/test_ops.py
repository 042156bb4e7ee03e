import torch

from pointprior.models.ops import BatchNorm, softmax_sum


def test_softmax_sum_gradient_matches_finite_differences():
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(4, 3, 2, dtype=torch.float64, generator=generator, requires_grad=True) for _ in range(2)]
    assert torch.autograd.gradcheck(softmax_sum, inputs)


def test_batch_norm_of_one_row_uses_and_keeps_the_running_statistics():
    norm = BatchNorm(2).train()
    norm.running_mean += 1
    norm.running_var *= 4
    assert torch.allclose(norm(torch.tensor([[3.0, 7.0]])), torch.tensor([[1.0, 3.0]]))
    assert norm.running_mean.tolist() == [1, 1]
    assert norm.running_var.tolist() == [4, 4]
