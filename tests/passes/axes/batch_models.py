"""Models with a baked batch. `$B` stands for the batch that they were traced at."""

import numpy as np
import onnx
from support.text_models import model_of


def with_weights(model):
    """Turns the inputs whose names begin with "w_" into seeded initializers."""
    random = np.random.default_rng(1)
    for value in [value for value in model.graph.input if value.name.startswith("w_")]:
        shape = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        weights = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, value.name))
        model.graph.input.remove(value)
    return model


def traced(text, batch=1, opset=18):
    for factor in (2, 4):
        text = text.replace(f"${factor}B", str(factor * batch))
    return with_weights(model_of(text.replace("$B", str(batch)), opset))


def deformable_convolution(lookup):
    """As BiRefNet is exported: a 2x2 kernel, two groups of offsets, and the batch in each size."""
    corners = ""
    for row in ("top", "bottom"):
        for column in ("left", "right"):
            corners += (
                f"""{lookup}
                picked# = Reshape(found#, taps)
                share# = Mul({row}_share, {column}_share)  weight# = Reshape(share#, tap_weights)
                part# = Mul(weight#, picked#)
            """.replace("#", f"_{row}_{column}")
                .replace("ROW", row)
                .replace("COLUMN", column)
            )
    return f"""g (float[$B,4,3,3] x, float[16,4,2,2] w_offset, float[8,4,2,2] w_mask,
                  float[1,1,4,2,2,2] w_grid, float[5,4,2,2] w_kernel) => (float[$B,5,2,2] y)
        <int64[6] pairs = {{$B, 2, 4, 2, 2, 2}}, int64[6] taps = {{$B, 2, 2, 4, 2, 2}},
         int64[6] tap_weights = {{$B, 2, 1, 4, 2, 2}}, int64[5] groups = {{$B, 2, 2, 5, 5}},
         int64[4] as_column = {{$B, 2, 16, 1}}, int64[4] as_row = {{$B, 2, 1, 16}},
         int64[4] each_channel = {{$B, 2, 2, 16}}, int64[4] pixels = {{$B, 2, 2, 25}},
         int64[6] patches = {{$B, 4, 2, 2, 2, 2}}, int64[4] mosaic = {{$B, 4, 4, 4}},
         int64[8] border = {{0, 0, 1, 1, 0, 0, 1, 1}}, int64 zero = {{0}}, int64 one = {{1}},
         int64 last = {{4}}, int64 width = {{5}}, float whole = {{1}}> {{
        offsets = Conv(x, w_offset)  shifts = Reshape(offsets, pairs)  at = Add(w_grid, shifts)
        low = Floor(at)  beyond = Sub(at, low)  short = Sub(whole, beyond)
        before = Cast<to = 7>(low)  after = Add(before, one)
        first = Clip(before, zero, last)  second = Clip(after, zero, last)
        top, left = Split<axis = 3, num_outputs = 2>(first)
        bottom, right = Split<axis = 3, num_outputs = 2>(second)
        top_share, left_share = Split<axis = 3, num_outputs = 2>(short)
        bottom_share, right_share = Split<axis = 3, num_outputs = 2>(beyond)
        padded = Pad(x, border)  image = Reshape(padded, groups)
        {corners}
        sampled = Sum(part_top_left, part_top_right, part_bottom_left, part_bottom_right)
        gates = Conv(x, w_mask)  mask = Reshape(gates, tap_weights)  masked = Mul(sampled, mask)
        apart = Reshape(masked, patches)  laid = Transpose<perm = [0, 1, 4, 2, 5, 3]>(apart)
        wide = Reshape(laid, mosaic)  y = Conv<strides = [2, 2]>(wide, w_kernel) }}"""


BY_COORDINATES = """r# = Reshape(ROW, as_column)  c# = Reshape(COLUMN, as_column)
    where# = Concat<axis = 3>(r#, c#)  data# = Transpose<perm = [0, 1, 3, 4, 2]>(image)
    rows# = GatherND<batch_dims = 2>(data#, where#)
    found# = Transpose<perm = [0, 1, 3, 2]>(rows#)"""
BY_POSITION = """r# = Reshape(ROW, as_row)  c# = Reshape(COLUMN, as_row)
    start# = Mul(r#, width)  position# = Add(start#, c#)  where# = Expand(position#, each_channel)
    data# = Reshape(image, pixels)  found# = GatherElements<axis = 3>(data#, where#)"""

# Right at any traced batch.
STATIC = {
    "deformable_by_coordinates": deformable_convolution(BY_COORDINATES),
    "deformable_by_position": deformable_convolution(BY_POSITION),
    "flatten": """g (float[$B,2,3] x, float[6,4] w_a) => (float[$B,4] y) <int64[2] s = {$B, -1}> {
        flat = Reshape(x, s)  y = Gemm(flat, w_a) }""",
    "class_token": """g (float[$B,4,3] x, float[1,1,3] w_token) => (float[$B,3] y)
        <int64[3] s = {$B, 1, 3}, int64 zero = {0}> {
        token = Expand(w_token, s)  all = Concat<axis = 1>(token, x)
        mixed = Softmax<axis = 1>(all)  y = Gather<axis = 1>(mixed, zero) }""",
    "tiled_queries": """g (float[$B,4,3] x, float[1,3,2] w_q) => (float[$B,4,2] y)
        <int64[3] r = {$B, 1, 1}> { q = Tile(w_q, r)  y = MatMul(x, q) }""",
    "filled": """g (float[$B,3] x) => (float[$B,5] y) <int64[2] s = {$B, 2}> {
        ones = ConstantOfShape<value = float[1] {1}>(s)  y = Concat<axis = 1>(x, ones) }""",
    "windows": """g (float[$B,4,4,3] x) => (float[$B,4,4,3] y)
        <int64[6] grid = {$B, 2, 2, 2, 2, 3}, int64[3] tokens = {$4B, 4, 3},
         int64[4] image = {$B, 4, 4, 3}> {
        a = Reshape(x, grid)  b = Transpose<perm = [0, 1, 3, 2, 4, 5]>(a)  c = Reshape(b, tokens)
        d = Softmax<axis = 1>(c)  e = Reshape(d, grid)
        f = Transpose<perm = [0, 1, 3, 2, 4, 5]>(e)  y = Reshape(f, image) }""",
    "sequence_first_heads": """g (float[$B,5,6] x, float[6,6] w_out) => (float[$B,5,6] y)
        <int64[3] heads = {5, $2B, 3}, int64[2] rows = {-1, 6}, int64[3] back = {5, $B, 6}> {
        a = Transpose<perm = [1, 0, 2]>(x)  b = Reshape(a, heads)
        q = Transpose<perm = [1, 0, 2]>(b)  k = Transpose<perm = [1, 2, 0]>(b)
        scores = MatMul(q, k)  p = Softmax(scores)  v = MatMul(p, q)
        c = Transpose<perm = [1, 0, 2]>(v)  d = Reshape(c, rows)  e = Gemm(d, w_out)
        f = Reshape(e, back)  y = Transpose<perm = [1, 0, 2]>(f) }""",
    "bias_for_each_head": """g (float[$B,2,3] x, float[1,2,3] w_bias) => (float[$B,2,3] y)
        <int64[2] heads = {$2B, 3}, int64[3] all = {$B, 2, 3}> {
        a = Reshape(x, heads)  wide = Expand(w_bias, all)  bias = Reshape(wide, heads)
        b = Add(a, bias)  c = Softmax(b)  y = Reshape(c, all) }""",
    "resize": """g (float[$B,2,3,3] x) => (float[$B,2,5,7] y) <int64[4] s = {$B, 2, 5, 7}> {
        y = Resize<mode = "linear">(x, , , s) }""",
    "expand": """g (float[$B,1,3] x) => (float[$B,4,3] y) <int64[3] s = {$B, 4, 3}> {
        y = Expand(x, s) }""",
    "lstm": """g (float[$B,4,3] x, float[1,8,3] w_in, float[1,8,2] w_back) => (float[$B,2] y)
        <int64[3] s = {1, $B, 2}, int64[1] first = {0}> {
        steps = Transpose<perm = [1, 0, 2]>(x)  zeros = ConstantOfShape(s)
        all, last = LSTM<hidden_size = 2>(steps, w_in, w_back, , , zeros, zeros)
        y = Squeeze(last, first) }""",
    "two_images_through_one_encoder": """g (float[$B,3] a, float[$B,3] b, float[3,3] w_e)
        => (float[$B,3] y) <int64[2] halves = {$B, $B}> {
        both = Concat<axis = 0>(a, b)  coded = MatMul(both, w_e)
        left, right = Split(coded, halves)  y = Sub(left, right) }""",
    "sliced_pair": """g (float[$B,3] a, float[$B,3] b) => (float[$B,3] y)
        <int64[1] from = {$B}, int64[1] to = {$2B}, int64[1] axes = {0}> {
        both = Concat<axis = 0>(a, b)  e = Exp(both)  right = Slice(e, from, to, axes)
        y = Add(a, right) }""",
    "other_axes_dynamic": """g (float[$B,2,h,w] x) => (float[$B,2,h,w] y)
        <int64[3] s = {$B, 2, -1}> {
        flat = Reshape(x, s)  p = Softmax(flat)  sizes = Shape(x)  y = Reshape(p, sizes) }""",
    "computed_target": """g (float[$B,h,w,4] x) => (float[$B,2,w,h,2] y)
        <int64[2] front = {2, $B}, int64[1] two = {2}, int64[2] order = {2, 1}> {
        sizes = Shape(x)  swapped = Gather(sizes, order)  s = Concat<axis = 0>(front, swapped, two)
        a = Transpose<perm = [0, 2, 1, 3]>(x)  b, c = Split<axis = 3, num_outputs = 2>(a)
        d = Concat<axis = 0>(c, b)  e = Reshape(d, s)
        y = Transpose<perm = [1, 0, 2, 3, 4]>(e) }""",
    "tiled_heads": """g (float[$B,2,3] x, float[2,3] w_bias) => (float[$B,2,3] y)
        <int64[2] heads = {$2B, 3}, int64[2] r = {$B, 1}, int64[3] all = {$B, 2, 3}> {
        a = Reshape(x, heads)  bias = Tile(w_bias, r)  b = Add(a, bias)  y = Reshape(b, all) }""",
    "einsum": """g (float[$B,4,3] x) => (float[$B,4,4] y) <int64[3] s = {$B, 4, 3}> {
        a = Reshape(x, s)  y = Einsum<equation = "...ic,...jc->...ij">(a, x) }""",
    "loop": """g (float[$B,3] x) => (float[$B,3] y) <int64 n = {3}, int64[2] s = {$B, 3}> {
        zeros = ConstantOfShape(s)
        y = Loop(n, , zeros) <body = step (int64 i, bool go, float[$B,3] h)
            => (bool on, float[$B,3] next) {
            on = Identity(go)  sum = Add(h, x)  t = Tanh(sum)  next = Reshape(t, s) }> }""",
    "branch": """g (float[$B,3] x, bool c) => (float[$B,3] y) <int64[2] s = {$B, 3}> {
        y = If(c) <then_branch = a () => (float[$B,3] r) { e = Exp(x)  r = Reshape(e, s) },
                   else_branch = b () => (float[$B,3] z) { z = ConstantOfShape(s) }> }""",
}

# These rely on the batch being 1.
STATIC_AT_ONE = {
    "loop_that_changes_the_rank": """g (float[1,4] x) => (float[1,1,4] y)
        <int64 n = {1}, int64[1] second = {1}> {
        y = Loop(n, , x) <body = step (int64 i, bool go, state) => (bool on, next) {
            on = Identity(go)  next = Unsqueeze(state, second) }> }""",
    "indices_from_a_loop": """g (float[1,4] x) => (float[1,2] y)
        <int64[1] flat = {-1}, int64 n = {2}, int64[1] front = {0}, int64[1] start = {1}> {
        where = Loop(n, , start) <body = step (int64 i, bool go, at) => (bool on, next) {
            on = Identity(go)  next = Unsqueeze(at, front) }>
        values = Reshape(x, flat)  picked = Gather(values, where)
        row = Flatten(picked)  y = Concat<axis = 1>(row, row) }""",
    "loop_over_samples": """g (float[1,2,3,4] x) => (float[1,4,3,2] y)
        <int64 zero = {0}, int64[1] front = {0}> {
        sample = Gather(x, zero)  left, right = Split<axis = -1, num_outputs = 2>(sample)
        a = Unsqueeze(left, front)  b = Unsqueeze(right, front)  y = Concat<axis = 1>(a, b) }""",
    "squeezed": """g (float[1,4,1,1] x, float[4,3] w_a) => (float[1,3] y) <int64[1] a = {0}> {
        v = Squeeze(x)  p = MatMul(v, w_a)  y = Unsqueeze(p, a) }""",
    "batch_is_the_second_unit_axis": """g (float[1,3] x, float[1,2,3] w_in, float[1,2,2] w_back)
        => (float[1,2] y) <int64[3] step = {1, 1, 3}, int64[2] s = {1, 2}> {
        a = Reshape(x, step)  all = RNN<hidden_size = 2>(a, w_in, w_back)  y = Reshape(all, s) }""",
    "transpose_that_became_a_reshape": """g (float[1,4,6] x, float[6,2] w_a) => (float[1,4,2] y)
        <int64[3] apart = {4, 2, 3}, int64[3] joined = {1, 4, 6}> {
        a = Reshape(x, apart)  b = Transpose<perm = [2, 1, 0]>(a)  c = Reshape(b, joined)
        y = MatMul(c, w_a) }""",
    "reshape_that_broadcasting_replaced": """g (float[1,4,3] x, float[3,3] w_a) => (float[1,4,3] y)
        <int64[2] rows = {4, 3}> { a = Reshape(x, rows)  b = Gemm(a, w_a)  y = Add(b, x) }""",
    "move_beside_a_dynamic_axis": """g (float[1,h,3] x, float[3,3] w_a) => (float[1,h,3] y)
        <int64[2] rows = {-1, 3}> { a = Reshape(x, rows)  b = Gemm(a, w_a)  y = Add(b, x) }""",
    "folded_class_token": """g (float[1,4,3] x, float[1,1,3] w_token) => (float[1,5,3] y) {
        y = Concat<axis = 1>(w_token, x) }""",
    "flat_indices": """g (float[1,4,3] x) => (float[1,3] y)
        <int64[1] last = {2}, int64[2] rows = {4, 3}> {
        top = ReduceMax<keepdims = 0>(x, last)  best = ArgMax<axis = 1, keepdims = 0>(top)
        flat = Reshape(x, rows)  y = Gather(flat, best) }""",
    "batch_in_index_constants": """g (float[1,4,3] x) => (float[1,2,3] y)
        <int64[1,2,2] where = {0, 3, -1, 1}> { y = GatherND(x, where) }""",
    "slice_assignment": """g (float[1,4,3] x, float[1,2,3] v) => (float[1,4,3] y)
        <int64[1,2,2] where = {0, 1, 0, 3}> { y = ScatterND(x, where, v) }""",
    "filling_a_buffer": """g (float[1,2,3] v, float[1,4,3] w_buffer) => (float[1,4,3] y)
        <int64[1,2,2] where = {0, 1, 0, 3}> { y = ScatterND(w_buffer, where, v) }""",
}

# The node that is in the way is called "culprit".
INTERACTING = {
    "mean": """g (float[$B,3] x) => (float[$B,3] y) <int64[1] a = {0}> {
        [culprit] m = ReduceMean(x, a)  y = Sub(x, m) }""",
    "softmax": "g (float[$B,3] x) => (float[$B,3] y) { [culprit] y = Softmax<axis = 0>(x) }",
    "similarity": """g (float[$B,3] x) => (float[$B,$B] y) {
        t = Transpose(x)  [culprit] y = MatMul(x, t) }""",
    "total": """g (float[$B,3] x) => (float y) <int64[1] s = {-1}> {
        flat = Reshape(x, s)  [culprit] y = ReduceSum<keepdims = 0>(flat) }""",
    "first_sample": """g (float[$B,3] x) => (float[$B,3] y) <int64 zero = {0}> {
        [culprit] first = Gather(x, zero)  y = Sub(x, first) }""",
    "first_sample_alone": """g (float[$B,2,3] x) => (float[2,3] y) <int64 zero = {0}> {
        [culprit] first = Gather(x, zero)  y = Relu(first) }""",
    "dropout": """g (float[$B,3] x) => (float[$B,3] y) <float ratio = {0.5}, bool trains = {1}> {
        [culprit] y = Dropout(x, ratio, trains) }""",
    "noise": """g (float[$B,3] x) => (float[$B,3] y) {
        [culprit] n = RandomNormal<shape = [$B, 3]>()  y = Add(x, n) }""",
    "unknown_operator": "g (float[$B,3] x) => (float[$B,3] y) { [culprit] y = vendor.Op(x) }",
}
