"""Deliberately wrong rules, each with the nodes that it fires on.

The nodes read `f`, a float[N,4,H,W], and the constants below. The rule fires at `y`.
"""

CONSTANTS = """
    float zero = {0}, float half = {0.5}, float two = {2}, float six = {6}, float eps = {1e-5},
    float tiny = {1e-9}, float nearly_one = {1.0001}, float step = {0.1}, int64 three = {3},
    float[4,1,1] gain = {1.5, -2, 0.25, 3}, float[4] scale = {1.5, 0.7, 1.2, 0.9},
    float[4] shift = {0.1, -0.2, 0.3, 0.05}, float[4] mean = {0.2, -0.1, 0, 0.3},
    float[4] variance = {0.5, 0.9, 0.7, 0.4},
    float[4,4,1,1] mix = {1, 2, -1, 0.5, 0.3, -2, 1, 1, -1, 0.2, 0.4, 2, 1.5, 1, -0.7, 0.1},
    float[4,4] matrix = {1, 2, -1, 0.5, 0.3, -2, 1, 1, -1, 0.2, 0.4, 2, 1.5, 1, -0.7, 0.1},
    int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3},
    int64[1] far = {300}, int64[1] before = {-9223372036854775807}, int64[1] back = {-1},
    int64[2] spatial = {2, 3}, int64[2] rows = {-1, 4}, int64[4] order = {2, 0, 3, 1},
    int64[8] border = {0, 0, 1, 1, 0, 0, 1, 1}, float[4] doubled = {1, 1, 2, 2}
"""

INTEGERS = "big = Mul(f, six)  n = Cast<to = 7>(big)"
MATRIX = "m = Reshape(f, rows)"
NORMALISED = "y = BatchNormalization(f, scale, shift, mean, variance)"
BATCH_NORM = "BatchNormalization<...>(x, s, b, m, v)"

# name: (nodes, rule)
WRONG_RULES = {
    # Epsilons and constants that are nearly neutral
    "dropped_batch_norm_epsilon": (
        NORMALISED,
        f"{BATCH_NORM} => Add(Mul(Sub(x, Reshape(m, [4, 1, 1])),"
        " Reshape(Div(s, Sqrt(v)), [4, 1, 1])), Reshape(b, [4, 1, 1]))",
    ),
    "dropped_epsilon_under_root": (
        "q = Mul(f, f)  v = ReduceMean(q, i1)  e = Add(v, eps)  r = Sqrt(e)  y = Div(f, r)",
        "Div(x, Sqrt(Add(v, const e))) => Div(x, Sqrt(v))",
    ),
    "dropped_epsilon_before_log": (
        "r = Max(f, zero)  y = Add(r, tiny)",
        "Add(r: shared Max(x, z), const e) => r",
    ),
    "nearly_one_is_one": ("y = Mul(f, nearly_one)", "Mul(x, const k) if rank(k) == 0 => x"),
    # Operands
    "swapped_subtraction": ("y = Sub(f, gain)", "Sub(a, const b) => Add(b, Neg(a))"),
    "swapped_division": ("y = Div(f, gain)", "Div(a, const b) => Mul(b, Reciprocal(a))"),
    "swapped_where": (
        "c = Greater(f, zero)  y = Where(c, f, two)",
        "Where(c, a, const b) => Where(c, b, a)",
    ),
    "swapped_concat": (
        "g = Sin(f)  y = Concat<axis = 1>(f, g)",
        "Concat<axis=1>(a, b: shared Sin(_)) => Concat<axis=1>(b, a)",
    ),
    "swapped_mean_and_shift": (
        NORMALISED,
        f"{BATCH_NORM} => Add(Mul(Sub(x, Reshape(b, [4, 1, 1])),"
        " Reshape(Div(s, Sqrt(Add(v, 1e-5))), [4, 1, 1])), Reshape(m, [4, 1, 1]))",
    ),
    "untransposed_weight": (
        f"{MATRIX}  y = Gemm<transB = 1>(m, matrix)",
        "Gemm<transB=1>(a, b) => MatMul(a, b)",
    ),
    "dropped_beta": (
        f"{MATRIX}  y = Gemm<beta = 0.5>(m, matrix, shift)",
        "Gemm<beta=0.5>(a, b, c) => Gemm(a, b, c)",
    ),
    "unscaled_bias": (
        "c = Conv(f, mix, shift)  y = Mul(c, two)",
        "Mul(Conv(x, w, b), const k) => Conv(x, Mul(w, k), b)",
    ),
    "scale_along_input_channels": (
        "c = Conv(f, mix)  y = Mul(c, gain)",
        "Mul(Conv(x, w), const k) => Conv(x, Mul(w, k))",
    ),
    "one_wrong_channel": (
        "c = Conv(f, mix)  y = Mul(c, gain)",
        "Mul(Conv(x, w), const k)"
        " => Conv(x, Mul(w, Reshape([1.5, -2.0, 0.251, 3.0], [4, 1, 1, 1])))",
    ),
    "scale_through_activation": (
        "r = Elu(f)  y = Mul(r, two)",
        "Mul(Elu(x), k) => Elu(Mul(x, k))",
    ),
    # Axes and permutations
    "softmax_axis": ("y = Softmax<axis = 1>(f)", "Softmax<axis=1>(x) => Softmax<axis=2>(x)"),
    "transposes_cancel": (
        "a = Reshape(f, rows)  b = Transpose(a)  c = MatMul(b, a)  d = MatMul(c, matrix)"
        "  y = Transpose<perm = [1, 0]>(d)",
        "Transpose<perm=[1, 0]>(x: shared MatMul(_, _)) => x",
    ),
    "transpose_as_reshape": (
        "y = Transpose<perm = [0, 1, 3, 2]>(f)",
        "Transpose<perm=[0, 1, 3, 2]>(x) => Reshape(x, Gather(Shape(x), [0, 1, 3, 2]))",
    ),
    "gather_order": (
        "y = Gather<axis = 1>(f, order)",
        "Gather<axis=1>(x, i) if contents(i) == [2, 0, 3, 1] => Gather<axis=1>(x, [1, 3, 0, 2])",
    ),
    "depth_to_space_mode": (
        'c = Concat<axis = 1>(f, f)  y = DepthToSpace<blocksize = 2, mode = "CRD">(c)',
        'DepthToSpace<blocksize=2, mode="CRD">(x) => DepthToSpace<blocksize=2>(x)',
    ),
    "cumulative_sum_direction": (
        "y = CumSum<reverse = 1>(f, three)",
        "CumSum<reverse=1>(x, a) => CumSum(x, a)",
    ),
    "lower_for_upper_triangle": ("y = Trilu<upper = 0>(f)", "Trilu<upper=0>(x) => Trilu(x)"),
    # Slices and sizes
    "slice_off_by_one": (
        "y = Slice(f, i1, i3, i1)",
        "Slice<starts=[1], ends=[3], axes=[1]>(x) => Slice<starts=[0], ends=[2], axes=[1]>(x)",
    ),
    "reversal_is_no_op": (
        "y = Slice(f, back, before, i1, back)",
        "Slice<steps=[-1], ...>(x) => x",
    ),
    "far_end_is_no_end": (
        "t = Slice(f, i0, far, i3)  s = Shape(t)  y = Neg(s)",
        "Neg(Shape(Slice<...>(x))) => Mul(Shape(x), -1)",
    ),
    "baked_batch": (
        "s = Shape<end = 1>(f)  n = Cast<to = 1>(s)  y = Div(f, n)",
        "Div(x, Cast<...>(_)) => Div(x, 2.0)",
    ),
    "height_for_width": (
        "s = Shape<start = 3>(f)  n = Cast<to = 1>(s)  y = Div(f, n)",
        "Div(x, Cast<...>(Shape<start=3>(_)))"
        " => Mul(x, Reciprocal(Cast<to=1>(Gather(Shape(x), 2))))",
    ),
    "halving_is_exact": (
        "s = Shape<start = 3>(f)  h = Div(s, i2)  d = Mul(h, i2)  y = Cast<to = 1>(d)",
        "Cast<to=1>(Mul(Div(n, k), k)) => Cast<to=1>(n)",
    ),
    "sum_over_fixed_count": (
        "y = ReduceMean(f, spatial)",
        "ReduceMean<axes=[2, 3]>(x) => Div(ReduceSum<axes=[2, 3]>(x), 15.0)",
    ),
    # Rounding and ties
    "round_half_up": ("y = Round(f)", "Round(x) => Floor(Add(x, 0.5))"),
    "cast_floors": ("y = Floor(f)", "Floor(x) => Cast<to=1>(Cast<to=7>(x))"),
    "integer_division_floors": (
        f"{INTEGERS}  y = Div(n, three)",
        "Div(a, b) => Cast<to=7>(Floor(Mul(Cast<to=11>(a), Reciprocal(Cast<to=11>(b)))))",
    ),
    "remainder_sign": (
        f"{INTEGERS}  y = Mod<fmod = 1>(n, three)",
        "Mod<fmod=1>(a, b) => Mod(a, b)",
    ),
    "ties_are_greater": (
        "r = Round(f)  y = GreaterOrEqual(r, zero)",
        "GreaterOrEqual(a, b) => Greater(a, b)",
    ),
    "last_for_first_maximum": (
        "r = Sign(f)  y = ArgMax<axis = 1, select_last_index = 1>(r)",
        "ArgMax<axis=1, select_last_index=1>(x) => ArgMax<axis=1>(x)",
    ),
    "lossy_cast_dropped": (
        "h = Cast<to = 10>(f)  y = Cast<to = 1>(h)",
        "Cast<to=1>(Cast<to=10>(x)) => x",
    ),
    "quantisation_dropped": (
        "q = QuantizeLinear(f, step)  y = DequantizeLinear(q, step)",
        "DequantizeLinear(QuantizeLinear(x, s), s) => Max(x, 0)",
    ),
    "nearest_mode": (
        'y = Resize<nearest_mode = "ceil">(f, , doubled)',
        'Resize<nearest_mode="ceil">(x, r?, s) => Resize(x, r, s)',
    ),
    "corners_aligned": (
        'y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">'
        "(f, , doubled)",
        'Resize<coordinate_transformation_mode="align_corners", ...>(x, r?, s)'
        ' => Resize<mode="linear">(x, r, s)',
    ),
    # Borders
    "zeros_into_max_pool": (
        "p = Pad(f, border)  y = MaxPool<kernel_shape = [3, 3]>(p)",
        "MaxPool<...>(Pad<...>(x)) => MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)",
    ),
    "padding_not_counted": (
        "p = Pad(f, border)  y = AveragePool<kernel_shape = [3, 3]>(p)",
        "AveragePool<...>(Pad<...>(x)) => AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(x)",
    ),
    "edge_as_zeros": (
        'p = Pad<mode = "edge">(f, border)  y = Conv(p, mix)',
        "Conv(Pad<...>(x), w) => Conv<pads=[1, 1, 1, 1]>(x, w)",
    ),
    # Functions that are alike
    "root_of_square": ("q = Mul(f, f)  y = Sqrt(q)", "Sqrt(Mul(x, x)) => x"),
    "upper_clip_dropped": (
        "d = Mul(f, six)  y = Clip(d, zero, six)",
        "Clip<...>(x) => Relu(x)",
    ),
    "default_slope": (
        "y = LeakyRelu<alpha = 0.015625>(f)",
        "LeakyRelu<alpha=0.015625>(x) => LeakyRelu(x)",
    ),
    "hard_swish_constants": (
        "h = HardSigmoid(f)  y = Mul(f, h)",
        "Mul(x, HardSigmoid(x)) => HardSwish(x)",
    ),
    "approximate_erf": (
        "y = Erf(f)",
        "Erf(x) => Tanh(Mul(x, Add(Mul(Mul(x, x), 0.1009), 1.1284)))",
    ),
    "de_morgan_forgotten": (
        "a = Less(f, half)  b = Less(gain, f)  c = And(a, b)  y = Not(c)",
        "Not(And(a, b)) => And(Not(a), Not(b))",
    ),
}
