"""Use an installed onnx_rewrite beside onnx, onnxruntime and torch, imported in every order.

scripts/test-packages runs this. torch takes part if it is installed.
"""

import importlib
import importlib.util
import itertools
import os
import subprocess
import sys

# Every import then offers its symbols to those that follow, which is the harder case.
GLOBAL = "--global"


def use_all(model, order):
    modules = {name: importlib.import_module(name) for name in order}
    import numpy as np

    original = modules["onnx"].load(model)
    rewritten, verified = modules["onnx_rewrite"].simplify(original)
    assert verified
    assert len(rewritten.graph.node) < len(original.graph.node)
    modules["onnx"].checker.check_model(rewritten, full_check=True)

    image = np.random.default_rng(0).random((2, 3, 64, 48), dtype=np.float32)
    before, after = (
        modules["onnxruntime"]
        .InferenceSession(proto.SerializeToString())
        .run(None, {"image": image})
        for proto in (original, rewritten)
    )
    np.testing.assert_allclose(after[0], before[0], rtol=1e-4, atol=1e-5)

    try:
        modules["onnx_rewrite"].inspect(b"not a model")
    except modules["onnx_rewrite"].Error:
        pass
    else:
        raise AssertionError("bad input raised nothing")

    if torch := modules.get("torch"):
        assert (torch.ones(64, 64) @ torch.ones(64, 64)).sum() == 64**3


def main(model):
    others = ["onnx", "onnxruntime", *(["torch"] if importlib.util.find_spec("torch") else [])]
    orders = list(itertools.permutations(["onnx_rewrite", *others]))
    orders += [(GLOBAL, "onnx_rewrite", *others), (GLOBAL, *others, "onnx_rewrite")]
    for order in orders:
        subprocess.run([sys.executable, __file__, model, *order], check=True, timeout=300)
    print(f"works in {len(orders)} orders with {', '.join(others)}")


if __name__ == "__main__":
    path, *names = sys.argv[1:]
    if GLOBAL in names:
        sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
        names.remove(GLOBAL)
    if names:
        use_all(path, names)
    else:
        main(path)
