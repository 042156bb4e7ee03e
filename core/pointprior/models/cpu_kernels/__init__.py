"""Numba kernels that replace torch operations on a CPU.

**Why they exist.** A point network multiplies very tall matrices by narrow weights (16 to 256 channels) and gathers
rows by index. In torch every step writes a (neighbours, points, channels) tensor to memory and the next step reads it
back, so the time goes to memory traffic. These kernels fuse the steps, and keep one point's neighbourhood or one panel
of rows in the L1 cache.

    linear              matrix product, bias, gathered addend and leaky ReLU in one pass; and the product's gradients
    attentive_pooling   RandLA-Net's position embedding, scores, softmax and weighted sum, forward and backward
    relative_positions  the offsets and distances that attentive pooling reads
    max_pool            the maximum over gathered rows, and its gradient
    gather              the gradient of a row gather
    dispatch            the condition under which the kernels apply, and the constants shared with the torch path

**How to read one.** Each module has kernels on numpy arrays and a wrapper on tensors, usually a
`torch.autograd.Function`. A kernel's first two arguments are the range of rows to process; `parallel_range` runs
fixed-size ranges on the thread pool.

The kernels use the explicit vectors of `runtime.simd`. A vector is `LANE_COUNT` (16) consecutive float32 channels.
Arrays are C-contiguous and addressed by flat offset, so `load_vector(array, row * width + channel)` is
`array[row, channel:channel + 16]`. Widths must be multiples of `LANE_COUNT`: wrappers pad them or callers use torch.

All matrix products are built from one micro-kernel, which accumulates `BLOCK_ROW_COUNT` (4) rows of one vector each in
registers:

    accumulate_matrix_product(output, offset, left, left_offset, row_stride, inner_stride, right, column, inner_count)

    for row in range(4), for i in range(inner_count):
        output.flat[offset + row * output.shape[1]:][:16] +=
            left.flat[left_offset + row * row_stride + i * inner_stride] * right[i, column:column + 16]

Strides of `(width, 1)` read `left` as stored, and `(1, width)` read its transpose.

**How they are checked.** Every caller in `models.ops` and the backbones has a torch path, which is the reference
implementation and is also what a GPU runs. The backbone contract tests disable `dispatch.can_use_cpu_kernels` and
compare outputs and gradients. The kernels do not check bounds, so their indices must come from `models.pyramid`.
"""
