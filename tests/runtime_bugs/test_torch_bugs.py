"""Each of torch's known deviations, from a direct call. A test fails once it is gone."""

from math import inf

import pytest

torch = pytest.importorskip("torch")
functional = torch.nn.functional


def test_lp_pool_scales_up_a_window_that_overhangs():
    x = torch.tensor([[[1.0, 2.0, 3.0]]], requires_grad=True)
    y = functional.lp_pool1d(x, 1, kernel_size=2, ceil_mode=True)
    y.sum().backward()
    assert y.flatten().tolist() == [3, 6]  # right: [3, 3]
    assert x.grad.flatten().tolist() == [1, 1, 2]  # right: [1, 1, 1]


def test_the_mean_of_the_powers_underflows_in_float16():
    x = torch.tensor([[[0.125] + [0.0] * 15]], dtype=torch.float16)
    assert x.pow(7).sum() > 0
    assert functional.lp_pool1d(x, 7, kernel_size=16).item() == 0  # poolcert: 0.125


def test_the_gradient_of_tiny_powers_overflows_in_float16():
    x = torch.full((1, 1, 2), 0.125, dtype=torch.float16, requires_grad=True)
    functional.lp_pool1d(x, 7, kernel_size=2).backward()
    assert x.grad.flatten().tolist() == [inf, inf]  # poolcert: 0.552 each


def test_the_gradient_of_a_window_with_no_real_cell_goes_to_the_next_row():
    x = torch.tensor([[[[1.0], [2.0]]]], requires_grad=True)
    y, indices = functional.max_pool2d(x, (1, 2), 1, (0, 1), (1, 2), return_indices=True)
    assert y.flatten().tolist() == [-inf, -inf]
    # The last index is past the end of x. The gradient that is added there is 0, to do no harm.
    assert indices.flatten().tolist() == [1, 2]
    y.backward(torch.tensor([[[[1.0], [0.0]]]]))
    assert x.grad.flatten().tolist() == [0, 1]  # poolcert: [0, 0]


@pytest.mark.parametrize(
    ("memory_format", "indices", "gradient"),
    [
        (torch.contiguous_format, [0, 2], [1, 0, 1, 0]),
        (torch.channels_last_3d, [0, 0], [2, 0, 0, 0]),
    ],
    ids=["right", "channels_last"],
)
def test_the_index_of_a_window_of_neg_inf_leaves_out_its_depth(memory_format, indices, gradient):
    x = torch.full((1, 2, 2, 1, 2), -inf).contiguous(memory_format=memory_format).requires_grad_()
    y, got = functional.max_pool3d(x, (1, 1, 2), return_indices=True)
    y.backward(torch.ones_like(y))
    assert got[0, 0].flatten().tolist() == indices
    assert x.grad[0, 0].flatten().tolist() == gradient


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_an_8_bit_plane_of_128_cells_raises_in_channels_last(dtype):
    x = torch.ones((1, 2, 8, 16), dtype=dtype)
    assert functional.max_pool2d(x, 1).equal(x)
    with pytest.raises(RuntimeError, match="numeric_limits<integer_t>"):
        functional.max_pool2d(x.contiguous(memory_format=torch.channels_last), 1)


def test_the_gradient_of_max_unpool_raises_on_transposed_indices():
    x = torch.ones((1, 1, 2, 2), requires_grad=True)
    indices = torch.tensor([[[[0, 8], [2, 10]]]]).mT
    y = functional.max_unpool2d(x, indices, 2)
    with pytest.raises(RuntimeError, match="view size is not compatible"):
        y.sum().backward()


def quantized(values, zero_point, dtype):
    return torch.quantize_per_tensor(torch.tensor(values) - zero_point, 1, zero_point, dtype)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("pool", [functional.avg_pool1d, functional.max_pool1d])
def test_a_quantized_pool_of_one_cell_mixes_up_its_channels(pool):
    y = pool(quantized([[[20.0], [40.0]]], 0, torch.qint8), 2, 1, 1).dequantize()
    assert (y[0, 0, 1], y[0, 1, 0]) == (y[0, 1, 1], y[0, 0, 0])  # each is the other channel's
    assert y[0, 1, 1] == 2 * y[0, 0, 0] > 0


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_qnnpack_always_counts_the_padding(monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")
    x = quantized([[[40.0, 40.0, 40.0]]], 10, torch.quint8)
    y = functional.avg_pool1d(x, 3, 1, 1, count_include_pad=False)
    assert y.int_repr().flatten().tolist() == [30, 40, 30]  # right: [40, 40, 40]
