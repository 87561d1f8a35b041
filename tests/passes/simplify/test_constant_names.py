"""A folded constant is named for what it now is."""

from support.text_models import model_of

STATISTICS = """float[2] running_mean = {1, 2}, float[2] running_var = {3, 4},
    float[2] gamma = {0.5, 2}, float[2] beta = {-1, 1}"""


def operands_after(rewrite, constants, nodes):
    graph = f"g (float[N,2] x) => (float[N,2] y) <float[2,2] w = {{1, 2, 3, 4}}, {constants}>"
    (gemm,) = rewrite(model_of(f"{graph} {{ {nodes} }}")).model.graph.node
    return gemm.input[1:]


def test_a_layer_keeps_the_names_of_its_own_weight_and_bias(rewrite):
    nodes = """a = Gemm(x, w, own_bias)
        y = BatchNormalization(a, gamma, beta, running_mean, running_var)"""
    constants = STATISTICS + ", float[2] own_bias = {5, 6}"
    assert operands_after(rewrite, constants, nodes) == ["w", "own_bias"]


def test_a_new_bias_is_not_called_after_a_statistic(rewrite):
    nodes = "a = Gemm(x, w)  y = BatchNormalization(a, gamma, beta, running_mean, running_var)"
    assert operands_after(rewrite, STATISTICS, nodes) == ["w", "beta"]
