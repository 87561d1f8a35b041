"""The package as a guest in someone else's process."""

import logging
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.text_models import model_of

import onnx_rewrite

USE_ALL = """
import {}
import sys
model = onnx_rewrite.slim(onnx.load(sys.argv[1]))
onnx.checker.check_model(model, full_check=True)
onnxruntime.InferenceSession(onnx.shape_inference.infer_shapes(model).SerializeToString())
"""


@pytest.fixture
def on_stage():
    """on_stage(action) has the action called whenever the library logs a stage."""
    logger = logging.getLogger("onnx_rewrite")
    logger.setLevel(logging.DEBUG)
    yield lambda action: logger.addFilter(lambda record: action(record.getMessage()))
    logger.filters.clear()
    logger.setLevel(logging.NOTSET)


@pytest.mark.parametrize(
    "order",
    [
        "onnx_rewrite, onnx, onnxruntime",
        "onnx, onnx_rewrite, onnxruntime",
        "onnxruntime, onnx, onnx_rewrite",
    ],
)
def test_any_order_of_imports(python, path, order):
    assert python("-c", USE_ALL.format(order), path).stderr == ""


def test_paths_and_bytes_need_no_other_package(python, path):
    script = """import sys, onnx_rewrite
print(onnx_rewrite.inspect(onnx_rewrite.rewrite(sys.argv[1]).to_bytes()).nodes)"""
    assert python("-S", "-c", script, path).stdout == "2\n"


def test_the_module_is_the_program(python, tool, path, out):
    def module(*arguments, **options):
        return python("-m", "onnx_rewrite", *arguments, **options)

    assert module(path, out).stdout == tool(path, out).stdout
    assert module("-v").stdout == f"onnx-rewrite {onnx_rewrite.__version__}\n"
    assert module(b"\xff".decode(errors="surrogateescape"), out, status=2).stderr.startswith(
        "error"
    )


def test_other_threads_run_meanwhile():
    """The library never calls back during `run`, so only a released GIL lets the counter move."""
    model = model_of(
        """g (float x) => (float y) <int64 trips = {100000}> {
             y = Loop(trips, "", x) <body = b (int64 i, bool go, float a) => (bool more, float c) {
               more = Identity(go)  c = Neg(a) }> }"""
    ).SerializeToString()
    worker = threading.Thread(target=onnx_rewrite.run, args=[model])
    worker.start()
    turns = 0
    while worker.is_alive():
        worker.join(0.001)
        turns += 1
    assert turns > 10


def test_threads_may_call_at_once_with_their_own_thread_counts():
    model = model_of(
        "g (float[N,N] x) => (float[N,N] y) { a = Identity(x)  b = MatMul(a, x)  y = Erf(b) }"
    )
    x = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)

    def work(threads):
        rewritten = onnx_rewrite.rewrite(model, threads=threads).to_bytes()
        return rewritten, onnx_rewrite.run(rewritten, {"x": x}, threads=threads)["y"].tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(work, [1, 2, 3, None] * 4))) == 1


def test_exit_while_a_daemon_thread_is_at_work(python, path):
    script = """import sys, threading, onnx_rewrite
busy = threading.Event()
def work():
    while onnx_rewrite.rewrite(sys.argv[1]):
        busy.set()
threading.Thread(target=work, daemon=True).start()
busy.wait()"""
    assert python("-c", script, path).stderr == ""


@pytest.fixture
def interruptible():
    """A test run that was started in the background inherits an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_ends_a_rewrite_and_keeps_working(proto, out, on_stage):
    onnx_rewrite.rewrite(proto, out)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    out.unlink()
    on_stage(lambda stage: stage.startswith("verifying") and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        onnx_rewrite.rewrite(proto, out)
    assert list(out.parent.iterdir()) == []
