"""What authors of narrow kernels say in `supports`."""


def has_no_pads(p):
    return not any(map(any, p.pads))


def is_shaped(p, kernel, stride, pad=0):
    """Whether the window is the square that a fast path is written for."""
    square = (p.kernel, p.stride, p.dilation) == ((kernel,) * 2, (stride,) * 2, (1, 1))
    return square and p.pads == ((pad, pad),) * 2


def like_torch(op, p, shapes, dtype):
    pairs = zip(p.pads, p.kernel, strict=True)
    even = all(before == after and 0 <= before <= k // 2 for (before, after), k in pairs)
    return even and (op.startswith("max") or max(p.dilation) == 1)


def undilated(op, p, shapes, dtype):
    return max(p.dilation) == 1


def uncropped(op, p, shapes, dtype):
    return min(map(min, p.pads)) >= 0


def unpadded(op, p, shapes, dtype):
    return has_no_pads(p) and max(p.dilation) == 1 and not p.ceil_mode


def only_2x2(op, p, shapes, dtype):
    return is_shaped(p, 2, 2)


def only_3x3(op, p, shapes, dtype):
    return is_shaped(p, 3, 2, 1)


def channels_in_16s(op, p, shapes, dtype):
    return shapes[0][p.layout.index("C")] % 16 == 0 and like_torch(op, p, shapes, dtype)


def whole_plane(op, p, shapes, dtype):
    return max(p.size) == 1
