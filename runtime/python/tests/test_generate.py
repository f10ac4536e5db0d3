import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

import aotpack

CONTEXT = 32
PROMPT = [3, 14, 15, 9, 2]


@pytest.fixture(scope="module")
def llama():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "vocab_size": 64}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = LlamaConfig(**sizes, **heads, initializer_range=0.3, eos_token_id=None)
    return LlamaForCausalLM(config).eval()


@pytest.fixture(scope="module")
def built(llama, tmp_path_factory, arch):
    folder = tmp_path_factory.mktemp("llama")
    aotpack.export(llama, folder=folder, ranges={"batch": (1, 2), "tokens": (1, 8)})
    return aotpack.build(folder, folder / "package", context=CONTEXT, arch=arch)


@pytest.fixture
def model(built, device):
    with aotpack.load(built, device, batch=2) as model:
        yield model


def greedy(llama, prompt, count):
    ids = llama.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return ids[0, len(prompt) :].tolist()


def test_the_sample_is_the_models_own(built, device):
    command = [sys.executable, "-m", "aotpack", "validate", built, "--device", device]
    printed = subprocess.check_output([*command, "--engine", "go"], text=True)
    assert 'output "logits"' in printed and "self-consistent" not in printed


def test_tokens_are_pytorchs(model, llama):
    for prompt in PROMPT, np.array(PROMPT * 3), torch.tensor([7]):
        tokens = model.generate(prompt, max_tokens=np.int64(10))
        assert list(tokens) == greedy(llama, list(map(int, prompt)), 10)
        assert tokens.finish == "length"


def test_each_way_to_finish(model, llama):
    (first,) = greedy(llama, PROMPT, 1)
    for prompt, options, count, finish in [
        (PROMPT, {"stop_tokens": [first]}, 1, "stop"),
        ([1] * (CONTEXT - 2), {}, 2, "context"),
        ([1] * CONTEXT, {}, 0, "context"),
    ]:
        tokens = model.generate(prompt, **options)
        assert (len(list(tokens)), tokens.finish) == (count, finish)


def test_a_seed_decides_the_draws(model):
    seeds = -1, 2**64 - 1, 2
    draws = [list(model.generate(PROMPT, temperature=2, top_k=20, seed=s)) for s in seeds]
    assert draws[0] == draws[1] != draws[2]


def test_more_callers_than_rows(model, llama):
    abandoned = [model.generate(PROMPT) for _ in range(3)]
    next(abandoned[0])
    del abandoned[:2]
    prompts = [[n, n + 1] for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda p: list(model.generate(p, max_tokens=6)), prompts))
    assert answers == [greedy(llama, prompt, 6) for prompt in prompts]


def test_an_entry_gives_logits(model, llama):
    settings = {"temperature": [0], "top_k": [0], "top_p": [1], "repetition_penalty": [1]}
    inputs = {"ids": [PROMPT], "seed": [0], **settings}
    with model.new_state() as state:
        logits = model.run(inputs, entry="prefill", state=state)["logits"]
    expected = llama(torch.tensor([PROMPT])).logits[:, -1].detach()
    np.testing.assert_allclose(logits, expected, rtol=1e-4, atol=1e-4)


def test_mistakes_are_named(model, built, device):
    for prompt, options, message in [
        ([], {}, "empty"),
        ([64], {}, "64"),
        ([PROMPT], {}, "one sequence's ids"),
        ("text", {}, "one sequence's ids"),
        (PROMPT, {"top_p": 2}, "top.p"),
        (PROMPT, {"max_tokens": 2.5}, "cannot be interpreted as an integer"),
    ]:
        with pytest.raises(aotpack.InputError, match=message):
            list(model.generate(prompt, **options))
    with pytest.raises(aotpack.InputError, match="batch must be from 1 to 2"):
        aotpack.load(built, device, batch=3)


def test_closing_the_model_ends_its_sequences(model):
    tokens = model.generate(PROMPT)
    next(tokens)
    model.close()
    with pytest.raises(aotpack.ClosedError):
        list(tokens)


def test_the_chat_example(built, llama, device, tmp_path):
    words = Tokenizer(models.WordLevel({f"w{n}": n for n in range(64)}, "w0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="w1")
    tokenizer.chat_template = "{% for m in messages %}{{ bos_token }} {{ m.content }} {% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    messages = []
    for question in "w5 w6", "w7":
        messages.append({"role": "user", "content": question})
        ids = greedy(llama, tokenizer.apply_chat_template(messages, return_dict=False), 4)
        answer = tokenizer.decode(ids, skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})

    script = Path(__file__).parents[3] / "examples" / "chat" / "chat.py"
    command = [sys.executable, script, built, tmp_path, "--device", device, "--max-tokens", "4"]
    printed = subprocess.check_output(command, input="w5 w6\nw7\n", text=True)
    assert printed.splitlines() == [message["content"] for message in messages[1::2]]
