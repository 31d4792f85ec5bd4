"""Writes models.json: what Hugging Face transformers saves and computes for small models.

    python models.py > models.json      # with torch, safetensors and transformers 5.17

Each weight is a function of its name, so that the tests can write the same checkpoints themselves.
"""

import json
import pathlib
import tempfile
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.activations import ACT2CLS

IDS = [[3, 1, 4, 1, 5, 9, 2, 6, 5], [10, 0, 7, 8, 2, 2, 0, 1, 6]]

GPT = dict(model_type="gpt2", n_embd=8, n_head=2, n_layer=2, n_positions=16)
SIZES = dict(hidden_size=8, intermediate_size=6, num_attention_heads=4, num_hidden_layers=2)
LLAMA = dict(SIZES, model_type="llama", num_key_value_heads=2, head_dim=12, max_position_embeddings=256)
MIXTRAL = dict(SIZES, model_type="mixtral", num_key_value_heads=1, num_local_experts=3)
GEMMA = dict(LLAMA, head_dim=4, sliding_window=3, query_pre_attn_scalar=6)
PHI = dict(SIZES, model_type="phi3", hidden_size=16, num_attention_heads=2, num_key_value_heads=1, pad_token_id=0)
QWEN_EXPERTS = dict(LLAMA, model_type="qwen3_moe", num_experts=3, num_experts_per_tok=2, moe_intermediate_size=5)
LONGROPE = dict(rope_type="longrope", rope_theta=100.0, short_factor=[1.0, 1.5], long_factor=[2.0, 7.0])
STRETCHED = dict(rope_theta=100.0, factor=4.0, original_max_position_embeddings=64)

CASES = {
    "gpt2": GPT,
    "gpt2 with options": dict(
        GPT, n_layer=3, n_inner=5, tie_word_embeddings=False, scale_attn_weights=False,
        scale_attn_by_inverse_layer_idx=True, layer_norm_epsilon=0.1,
    ),
    "llama": dict(SIZES, model_type="llama"),
    "llama with options": dict(LLAMA, attention_bias=True, mlp_bias=True, tie_word_embeddings=True, rms_norm_eps=0.1),
    "linear": dict(LLAMA, rope_parameters=dict(rope_type="linear", rope_theta=100.0, factor=4.0)),
    "llama3": dict(LLAMA, rope_parameters=dict(
        STRETCHED, rope_type="llama3", low_freq_factor=1.0, high_freq_factor=4.0,
    )),
    "yarn": dict(LLAMA, rope_parameters=dict(STRETCHED, rope_type="yarn")),
    "yarn with options": dict(LLAMA, rope_parameters=dict(
        STRETCHED, rope_type="yarn", attention_factor=0.8, beta_fast=6.0, beta_slow=2.0, truncate=False,
    )),
    "mistral": dict(LLAMA, model_type="mistral", sliding_window=3),
    "mixtral": MIXTRAL,
    "mixtral with options": dict(MIXTRAL, head_dim=4, num_experts_per_tok=1, sliding_window=4, hidden_act="gelu"),
    "dynamic": dict(LLAMA, max_position_embeddings=6, rope_parameters=dict(
        rope_type="dynamic", rope_theta=100.0, factor=3.0,
    )),
    "mistral in both directions": dict(LLAMA, model_type="mistral", sliding_window=3, is_causal=False),
    "qwen2": dict(LLAMA, model_type="qwen2", use_sliding_window=True, sliding_window=3, max_window_layers=1),
    "qwen3": dict(LLAMA, model_type="qwen3", tie_word_embeddings=True),
    "qwen3_moe": dict(QWEN_EXPERTS, decoder_sparse_step=2),
    "gemma2": dict(GEMMA, model_type="gemma2", attn_logit_softcapping=1.0, final_logit_softcapping=3.0),
    "gemma3": dict(
        GEMMA, model_type="gemma3_text", layer_types=["sliding_attention", "full_attention"], rope_parameters=dict(
            sliding_attention=dict(rope_type="default", rope_theta=5.0),
            full_attention=dict(rope_type="linear", rope_theta=50.0, factor=8.0),
        ),
    ),
    "phi3": dict(
        PHI, max_position_embeddings=24, original_max_position_embeddings=6,
        rope_parameters=dict(LONGROPE, partial_rotary_factor=0.5),
    ),
    "olmo2": dict(LLAMA, model_type="olmo2"),
}


def weight(name: str, shape: torch.Size) -> torch.Tensor:
    salt = sum(i * byte for i, byte in enumerate(name.encode(), 1))
    index = torch.arange(shape.numel(), dtype=torch.float64)
    return torch.sin(index * index * 0.37 + salt).float().reshape(shape)


def record(settings: dict[str, Any]) -> dict[str, Any]:
    """The config.json, the shapes of the weights, and the logits of the last token of each row."""
    config = transformers.AutoConfig.for_model(vocab_size=11, bos_token_id=0, eos_token_id=0, **settings)
    with tempfile.TemporaryDirectory() as folder:
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        file = pathlib.Path(folder, "model.safetensors")
        weights = {name: weight(name, x.shape) for name, x in load_file(file).items()}
        save_file(weights, file, {"format": "pt"})
        # Only eager attention applies Gemma 2's soft cap.
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="eager", experts_implementation="eager",
        )
        logits = model(torch.tensor(IDS)).logits[:, -1]
        return {
            "config": json.loads(pathlib.Path(folder, "config.json").read_text()),
            "shapes": {name: list(x.shape) for name, x in weights.items()},
            "logits": [[round(value, 6) for value in row] for row in logits.tolist()],
        }


def lines(entries: dict[str, Any]) -> str:
    return ",\n".join(f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in entries.items())


checkpoints = {name: record(settings) for name, settings in CASES.items()}
without_weights = [name for name in ACT2CLS if name not in ("prelu", "xielu")]
activations = {name: record(dict(GPT, activation_function=name))["logits"] for name in without_weights}
print(f'{{"ids":{IDS},\n"checkpoints":{{\n{lines(checkpoints)}}},\n"activations":{{\n{lines(activations)}}}}}')
