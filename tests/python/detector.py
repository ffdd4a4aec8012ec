"""A small detector in the manner of YOLOv8, with YOLO11's attention block if asked."""

import numpy as np

from target_support import Net

BINS, CLASSES, SIZE = 4, 3, 64


def block(net, x, before, after, kernel=1, stride=1):
    y = net.conv(x, before, after, kernel, stride)
    return net.op("Mul", y, net.op("Sigmoid", y))


def cross_stage(net, x, before, after):
    half = after // 2
    kept, y = net.op("Split", block(net, x, before, after), [half, half], axis=1, outputs=2)
    deeper = net.op("Add", y, block(net, block(net, y, half, half, 3), half, half, 3))
    return block(net, net.op("Concat", kept, y, deeper, axis=1), 3 * half, after)


def pyramid_pooling(net, x, width):
    scales = [block(net, x, width, width // 2)]
    for _ in range(3):
        scales.append(net.op("MaxPool", scales[-1], kernel_shape=[5, 5], pads=[2] * 4))
    return block(net, net.op("Concat", *scales, axis=1), 2 * width, width)


def attention(net, x, width, side):
    heads, image = 2, [1, width, side, side]
    depth = width // heads
    packed = net.op("Reshape", net.conv(x, width, 2 * width), [1, heads, 2 * depth, side * side])
    q, k, v = net.op("Split", packed, [depth // 2, depth // 2, depth], axis=2, outputs=3)
    scores = net.op("MatMul", net.op("Transpose", q, perm=[0, 1, 3, 2]), k)
    weights = net.op("Softmax", net.op("Mul", scores, np.float32(0.25)), axis=-1)
    mixed = net.op("MatMul", v, net.op("Transpose", weights, perm=[0, 1, 3, 2]))
    places = net.conv(net.op("Reshape", v, image), width, width, 3, group=width)
    return net.op(
        "Add", x, net.conv(net.op("Add", net.op("Reshape", mixed, image), places), width, width)
    )


def head(net, x, width):
    boxes = net.conv(block(net, x, width, 16, 3), 16, 4 * BINS)
    classes = net.conv(block(net, x, width, 16, 3), 16, CLASSES)
    return net.op("Concat", boxes, classes, axis=1)


def decode(net, levels):
    strides = np.repeat(list(levels), [(SIZE // stride) ** 2 for stride in levels])
    centres = (
        np.hstack([np.indices([SIZE // stride] * 2).reshape(2, -1) for stride in levels]) + 0.5
    )
    flat = [net.op("Reshape", x, [1, 4 * BINS + CLASSES, -1]) for x in levels.values()]
    boxes, classes = net.op(
        "Split", net.op("Concat", *flat, axis=2), [4 * BINS, CLASSES], axis=1, outputs=2
    )
    bins = net.op("Transpose", net.op("Reshape", boxes, [1, 4, BINS, -1]), perm=[0, 2, 1, 3])
    expected = net.op(
        "Conv", net.op("Softmax", bins, axis=1), np.arange(float(BINS)).reshape(1, -1, 1, 1)
    )
    distances = net.op("Reshape", expected, [1, 4, -1])
    low = net.op("Sub", centres[None], net.op("Slice", distances, [0], [2], [1]))
    high = net.op("Add", centres[None], net.op("Slice", distances, [2], [4], [1]))
    middle = net.op("Div", net.op("Add", low, high), 2.0)
    boxes = net.op("Concat", middle, net.op("Sub", high, low), axis=1)
    scaled = net.op("Mul", boxes, strides[None].astype(float))
    return net.op("Concat", scaled, net.op("Sigmoid", classes), axis=1)


def detector(with_attention=False):
    """Its nodes are named "backbone/...", "neck/...", "head/..." and "decode/..."."""
    net = Net(images=[1, 3, SIZE, SIZE])
    net.section = "backbone/"
    stem = block(net, block(net, "images", 3, 8, 3, 2), 8, 16, 3, 2)
    fine = cross_stage(net, block(net, stem, 16, 16, 3, 2), 16, 16)
    coarse = pyramid_pooling(net, cross_stage(net, block(net, fine, 16, 32, 3, 2), 32, 32), 32)
    if with_attention:
        coarse = attention(net, coarse, 32, SIZE // 16)

    net.section = "neck/"
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    enlarged = net.op("Resize", coarse, "", [1.0, 1.0, 2.0, 2.0], **nearest)
    fine = cross_stage(net, net.op("Concat", enlarged, fine, axis=1), 48, 16)
    coarse = cross_stage(
        net, net.op("Concat", block(net, fine, 16, 16, 3, 2), coarse, axis=1), 48, 32
    )

    net.section = "head/"
    levels = {8: head(net, fine, 16), 16: head(net, coarse, 32)}
    net.section = "decode/"
    return net.model(decode(net, levels))
