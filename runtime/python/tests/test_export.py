import tempfile
import tomllib
import unittest
from pathlib import Path

import onnx
import safetensors.torch
import torch
from transformers import MixtralConfig, MixtralModel

from aotpack import export
from aotpack.pytorch import _choosing_experts_by_index


class Awkward(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = torch.nn.Dropout(0.5)
        self.calls = torch.nn.Buffer(torch.zeros(()))

    def forward(self, left, right, factor=5, unused=None):
        difference = (left - factor * right) * self.calls.add_(1)
        return {"difference": self.dropout(difference), "rest": (None, left.T)}


class ExportTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_project_holds_the_evaluation_outputs(self):
        module, x = Awkward(), torch.arange(6.0).reshape(2, 3)
        with self.assertWarnsRegex(UserWarning, "changes its buffer 'calls'"):
            export(
                module,
                [{"right": x, "factor": 2, "unused": None, "left": x}] * 2,
                self.folder,
                axes={"left": {0: "rows"}, "right": {-2: "rows"}},
                ranges={"rows": (1, 2, 9)},
                name='a "b"',
                output_names=["y", "z"],
            )
        self.assertEqual(module.calls, 0)
        self.assertTrue(module.dropout.training)
        config = tomllib.loads((self.folder / "aotpack.toml").read_text())
        self.assertEqual(config["dim"], {"rows": "1:2:9"})
        inputs = onnx.load(self.folder / config["model"]).graph.input
        self.assertEqual({port.name for port in inputs}, {"left", "right"})
        path = self.folder / config["sample"][1] / "outputs.safetensors"
        torch.testing.assert_close(safetensors.torch.load_file(path), {"y": -x, "z": x.T})

    def test_mistakes_are_named(self):
        inputs = {"left": torch.ones(1, 3), "right": torch.ones(1, 3)}
        for axes, message in [
            ({"left": {0: "n"}}, "2 or more"),
            ({"left": {1: "m"}}, "but ranges names"),
            ({"lift": {1: "n"}}, "the inputs are"),
            ({"left": {1: "n"}}, "forces 'n' to be 3"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(ValueError, message):
                export(Awkward(), inputs, self.folder, axes=axes, ranges={"n": (1, 4)})

    def test_a_mixture_of_experts_is_traced_without_its_grouped_product(self):
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 8}
        model = MixtralModel(MixtralConfig(**sizes, num_attention_heads=1, num_key_value_heads=1))
        before = model.config._experts_implementation
        with _choosing_experts_by_index(model):
            self.assertEqual(model.config._experts_implementation, "batched_mm")
        self.assertEqual(model.config._experts_implementation, before)
