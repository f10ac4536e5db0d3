"""Whole models, in float16. Their libraries are slow to import, so each is imported on use."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .workload import Tensors, Workload

RIVALS = ("go", "eager", "aoti", "aoti-max")


class HuggingFace(nn.Module):
    """A model of the transformers library, with positional inputs and one output."""

    def __init__(self, model: nn.Module, names: list[str], **fixed: Any) -> None:
        super().__init__()
        self.model, self.names, self.fixed = model, names, fixed

    def forward(self, *inputs: Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.fixed)[0]


def resnet50(tiny: bool) -> nn.Module:
    from torchvision.models import resnet

    model: nn.Module = resnet.ResNet(resnet.Bottleneck, [1, 1, 1, 1] if tiny else [3, 4, 6, 3])
    return model


def googlenet() -> nn.Module:
    from torchvision.models import GoogLeNet

    model: nn.Module = GoogLeNet(aux_logits=False, init_weights=False)
    return model


def bert(tiny: bool) -> nn.Module:
    from transformers import BertConfig, BertModel

    model = BertModel(BertConfig(**_shrunk(tiny)), add_pooling_layer=False)
    return HuggingFace(model, ["input_ids", "attention_mask"])


def vit(tiny: bool) -> nn.Module:
    from transformers import ViTConfig, ViTModel

    config = ViTConfig(image_size=_image_size(tiny), **_shrunk(tiny))
    return HuggingFace(ViTModel(config, add_pooling_layer=False), ["pixel_values"])


def gpt2(tiny: bool) -> nn.Module:
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(**_shrunk(tiny)))
    return HuggingFace(model, ["input_ids"], use_cache=False)


def llama135m(tiny: bool) -> nn.Module:
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
    sizes |= {"num_hidden_layers": 30, "num_attention_heads": 9} | _shrunk(tiny)
    config = LlamaConfig(num_key_value_heads=3, tie_word_embeddings=True, **sizes)
    return HuggingFace(LlamaForCausalLM(config), ["input_ids"], use_cache=False)


def _shrunk(tiny: bool) -> dict[str, int]:
    sizes = {"vocab_size": 101, "hidden_size": 192, "intermediate_size": 128}
    return sizes | {"num_hidden_layers": 1, "num_attention_heads": 6} if tiny else {}


def _image_size(tiny: bool) -> int:
    return 32 if tiny else 224


def images(batch: int, tiny: bool) -> Tensors:
    return [torch.randn(min(batch, 2) if tiny else batch, 3, *[_image_size(tiny)] * 2)]


def tokens(batch: int, length: int, vocabulary: int, tiny: bool) -> Tensors:
    shape = (min(batch, 2), 16) if tiny else (batch, length)
    return [torch.randint(_shrunk(tiny).get("vocab_size", vocabulary), shape)]


def padded_tokens(batch: int, length: int, tiny: bool) -> Tensors:
    (ids,) = tokens(batch, length, 30522, tiny)
    mask = torch.ones_like(ids)
    mask[:, -ids.shape[1] // 8 :] = 0
    return [ids, mask]


def models(tiny: bool) -> list[Workload]:
    table: dict[str, tuple[Callable[[bool], nn.Module], Callable[[bool], Tensors]]] = {
        "resnet50-b1": (resnet50, partial(images, 1)),
        "resnet50-b32": (resnet50, partial(images, 32)),
        "bert-b1-s128": (bert, partial(padded_tokens, 1, 128)),
        "bert-b32-s128": (bert, partial(padded_tokens, 32, 128)),
        "vit-b32": (vit, partial(images, 32)),
        "gpt2-b1-s512": (gpt2, partial(tokens, 1, 512, 50257)),
        "llama135m-b1-s128": (llama135m, partial(tokens, 1, 128, 49152)),
    }
    return [
        Workload(name, partial(module, tiny), partial(inputs, tiny), tolerance=1e-2, rivals=RIVALS)
        for name, (module, inputs) in table.items()
    ]


def dynamic(tiny: bool) -> list[Workload]:
    """BERT again, from a package that serves every shape."""
    dims = {"batch": "1:32", "seq": "1:512"}
    return [
        replace(static, name=f"dynamic-{static.name}", dims=dims, rivals=())
        for static in models(tiny)
        if static.name.startswith("bert")
    ]


def branched(tiny: bool) -> list[Workload]:
    """A network with four short branches in each block."""
    return [
        Workload(
            "googlenet-b1",
            googlenet,
            partial(images, 1, tiny),
            tolerance=1e-2,
            variants=("--disable branches",),
            rivals=RIVALS,
        )
    ]
