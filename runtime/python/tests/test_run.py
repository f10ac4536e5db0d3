import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import pytest
import scores
import torch

import aotpack

TESTDATA = Path(__file__).parents[2] / "testdata"


def test_a_model_describes_itself(load):
    model = load("scores")
    assert model.inputs == (
        aotpack.Port("item", "int64", ("n",)),
        aotpack.Port("x", "float32", ("n", 2)),
    )
    assert model.entries["main"].dims == (aotpack.Dim("n", 0, 3, 100),)
    assert model.generation is None


@pytest.mark.parametrize("items", [(), (2,), (3, 0, 1, 1, 2)])
def test_arrays_of_each_size(load, items):
    scores.check(load("scores").run(scores.inputs(*items)), *items)


def test_arrays_of_any_layout(load):
    model, given = load("scores"), scores.inputs(3, 1, 2)
    frozen = given["x"].copy()
    frozen.flags.writeable = False
    for x in frozen, np.asfortranarray(frozen), frozen.astype(">f4"), frozen.tolist():
        scores.check(model.run({"x": x, "item": [3, 1, 2]}), 3, 1, 2)


def test_tensors_on_the_cpu_give_tensors(load):
    given = {name: torch.from_numpy(array) for name, array in scores.inputs(3, 1, 2).items()}
    given["x"] = given["x"].T.contiguous().T.requires_grad_()
    outputs = load("scores").run(given)
    scores.check({name: tensor.numpy() for name, tensor in outputs.items()}, 3, 1, 2)


def test_bfloat16(tmp_path, arch, device):
    text = (
        '<ir_version: 10, opset_import: ["": 20]> g (bfloat16[2] x) => (bfloat16[2] y) {y = Neg(x)}'
    )
    onnx.save(onnx.parser.parse_model(text), tmp_path / "neg.onnx")
    with aotpack.load(aotpack.build(tmp_path, tmp_path / "out", arch=arch), device) as model:
        for x in np.array([1.5, -2], ml_dtypes.bfloat16), torch.tensor([1.5, -2]).bfloat16():
            y = model.run({"x": x})["y"]
            assert (y.dtype, y.tolist()) == (x.dtype, [-1.5, 2])


def test_an_archive_of_format_1(device):
    with aotpack.load(TESTDATA / "prices.aotpkg", device) as model:
        assert model.run({"item": [3, 0], "count": [2, 3]})["total"].tolist() == [20, 1.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": [1]}, 'unknown input "mask"'),
        ({"item": np.int32([1])}, '"item" must be int64, not int32'),
        ({"item": [1.5]}, "'item': it must be int64, and holds floats"),
        ({"item": np.array(["a"])}, "'item': no model takes the type <U1"),
        ({"x": [[1, None]]}, "'x': no model takes the type object"),
        ({"item": [1, 2]}, '"x"'),
        ({"x": np.ones(2, np.float32)}, "rank 2"),
        (scores.inputs(*[0] * 101), "outside its range"),
    ],
)
def test_bad_inputs_are_named(load, change, message):
    model = load("scores")
    with pytest.raises(aotpack.InputError, match=re.escape(message)):
        model.run(scores.inputs(1) | change)
    scores.check(model.run(scores.inputs(1)), 1)


def test_bad_calls_are_named(load):
    model, given = load("scores"), scores.inputs(1)
    for call, message in [
        (lambda: model.run({}), "missing"),
        (lambda: model.run(given["item"]), "must be a dict"),
        (lambda: model.run(given, entry="decode"), "unknown entry 'decode'"),
        (lambda: model.run(given, outputs={}), "outputs is for CUDA tensors"),
        (lambda: model.run(given, stream=0), "stream is for CUDA arrays"),
        (lambda: model.generate([1]), "build it with --generate"),
    ]:
        with pytest.raises(aotpack.InputError, match=message):
            call()
    with pytest.raises(TypeError, match="cannot be pickled or copied"):
        copy.deepcopy(model)


def test_bad_loads_are_named(package, tmp_path):
    with pytest.raises(aotpack.PackageError, match="not an aotpack package"):
        aotpack.load(tmp_path)
    with pytest.raises(aotpack.PackageError, match="is a model"):
        aotpack.load(f"{package('scores')}.onnx")
    with pytest.raises(aotpack.InputError, match='unknown device "cpu"'):
        aotpack.load(package("scores"), "cpu")
    with pytest.raises(aotpack.DeviceError):
        aotpack.load(package("scores"), "cuda:99")


def test_a_fault_names_its_node(load):
    model = load("scores")
    with pytest.raises(aotpack.FaultError) as caught:
        model.run(scores.inputs(4))
    fault = pickle.loads(pickle.dumps(caught.value))
    assert (fault.node, fault.op_type) == ("lookup", "Gather")
    scores.check(model.run(scores.inputs(3)), 3)


def test_shapes_that_depend_on_data(load):
    model = load("found")
    for x, places in ([0, 1, 0, 2], [1, 3]), ([0], []):
        outputs = model.run({"x": x})
        assert outputs["places"].tolist() == [places]
        assert outputs["y"].tolist() == [-each for each in x]


def test_state(load):
    model, x = load("total"), {"x": [1, 2]}
    with pytest.raises(aotpack.InputError, match="has state: make one with new_state"):
        model.run(x)
    state = model.new_state()
    model.run(x, state=state)
    with state.copy() as fork:
        assert model.run(x, state=fork)["y"].tolist() == [-2, -4]
    assert state.download()["old"].tolist() == [1, 2]
    state.reset()
    assert model.run(x, state=state)["y"].tolist() == [-1, -2]
    with pytest.raises(aotpack.ClosedError):
        model.run(x, state=fork)
    with pytest.raises(aotpack.InputError, match="another model"):
        model.run(x, state=load("total").new_state())


def test_weights_of_another_plan_are_refused(load, package):
    model = load("scores")
    model.swap_weights(package("scores"))
    with pytest.raises(aotpack.PackageError, match="another plan"):
        model.swap_weights(package("total"))
    scores.check(model.run(scores.inputs(2)), 2)


def test_threads_get_their_own_results(load):
    model, found = load("scores"), load("found")

    def work(n):
        items = [n % 4] * (1 + n % 5)
        scores.check(model.run(scores.inputs(*items)), *items)
        assert found.run({"x": [0] * (n % 7) + [1]})["places"].tolist() == [[n % 7]]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(100)))
