"""Writes families.json: what transformers saves and computes for small models of the families with blocks of their own.

    python families.py > families.json      # with torch, safetensors and transformers 5.17

Each weight is a function of its name, as in models.py.
"""

import copy
import json
import pathlib
import tempfile
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

VOCAB = 11
SIZES = dict(hidden_size=8, num_attention_heads=4, num_hidden_layers=2, max_position_embeddings=128)
GQA = dict(SIZES, intermediate_size=6, num_key_value_heads=2, head_dim=4)
TWO_EXPERTS = dict(num_experts_per_tok=2, moe_intermediate_size=4)
LATENT = dict(
    SIZES, **TWO_EXPERTS, intermediate_size=6, num_key_value_heads=4, q_lora_rank=5, kv_lora_rank=6, qk_nope_head_dim=2,
    qk_rope_head_dim=4, v_head_dim=3, first_k_dense_replace=1, n_routed_experts=4, n_group=2, topk_group=1,
)
YARN = dict(rope_type="yarn", rope_theta=100.0, factor=4.0, original_max_position_embeddings=32)
# With few heads, many of an indexer's scores are 0, and which of those transformers takes is not defined.
INDEXER = dict(index_n_heads=24, index_head_dim=6, index_topk=3)
DELTA_NET = dict(
    GQA, head_dim=8, linear_num_key_heads=2, linear_num_value_heads=4, linear_key_head_dim=3, linear_value_head_dim=2,
    layer_types=["linear_attention", "full_attention"],
)
GEMMA = dict(GQA, model_type="gemma4_text", sliding_window=3, global_head_dim=8, vocab_size_per_layer_input=VOCAB)
MAMBA = dict(
    GQA, **TWO_EXPERTS, model_type="nemotron_h", mamba_num_heads=4, mamba_head_dim=2, n_groups=2, ssm_state_size=3,
    chunk_size=4, n_routed_experts=4, moe_shared_expert_intermediate_size=6,
)
SLIDING, SPARSE, HEAVY = "sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"

CASES = {
    "deepseek_v2": dict(
        LATENT, model_type="deepseek_v2", topk_method="group_limited_greedy", routed_scaling_factor=3.0, mlp_bias=True,
        q_lora_rank=None,
    ),
    "deepseek_v3": dict(
        LATENT, model_type="deepseek_v3", attention_bias=True,
        rope_parameters=dict(YARN, mscale=0.7, mscale_all_dim=1.3),
    ),
    "deepseek_v32": dict(LATENT, **INDEXER, model_type="deepseek_v32", first_k_dense_replace=2, rope_parameters=YARN),
    "glm_moe_dsa": dict(LATENT, **INDEXER, model_type="glm_moe_dsa", index_topk_pattern="FS", norm_topk_prob=False),
    "deepseek_v4": dict(
        SIZES | INDEXER, **TWO_EXPERTS, model_type="deepseek_v4", num_hidden_layers=3, head_dim=8, q_lora_rank=5,
        partial_rotary_factor=0.5, rope_parameters=YARN, sliding_window=3, o_groups=2, o_lora_rank=3, index_topk=2,
        layer_types=[SLIDING, SPARSE, HEAVY], compress_rates={SPARSE: 2, HEAVY: 4}, n_routed_experts=4,
        swiglu_limit=1.5, mlp_layer_types=["hash_moe", "moe", "moe"], hc_mult=2, hc_sinkhorn_iters=3,
    ),
    "gpt_oss": dict(GQA, model_type="gpt_oss", num_local_experts=4, num_experts_per_tok=2, sliding_window=3),
    "llama4": dict(
        GQA, model_type="llama4_text", intermediate_size_mlp=10, num_local_experts=4, interleave_moe_layer_step=2,
        no_rope_layer_interval=2, attention_chunk_size=5, floor_scale=3, attn_scale=0.5,
    ),
    "minimax_m2": dict(
        GQA, model_type="minimax_m2", num_hidden_layers=1, num_local_experts=4, num_experts_per_tok=2, head_dim=8,
        rope_parameters=dict(rope_type="default", rope_theta=100.0, partial_rotary_factor=0.5),
    ),
    "qwen3_5": dict(DELTA_NET, model_type="qwen3_5_text", length=66),  # Longer than one chunk of the delta rule.
    "qwen3_5_moe": dict(
        DELTA_NET, **TWO_EXPERTS, model_type="qwen3_5_moe_text", num_experts=4, shared_expert_intermediate_size=6,
        linear_conv_kernel_dim=2,
    ),
    "gemma4": dict(
        GEMMA, num_hidden_layers=4, layer_types=[SLIDING, "full_attention"] * 2, num_kv_shared_layers=2,
        use_double_wide_mlp=True, hidden_size_per_layer_input=3,
    ),
    "gemma4 with experts": dict(
        GEMMA, hidden_size_per_layer_input=0, attention_k_eq_v=True, num_global_key_value_heads=1,
        enable_moe_block=True, num_experts=4, top_k_experts=2, moe_intermediate_size=4, final_logit_softcapping=3.0,
    ),
    "nemotron_h": dict(MAMBA, hybrid_override_pattern="M*-E", moe_latent_size=6, mlp_bias=True, time_step_min=0.3),
    "mimo_v2_flash": dict(
        GQA, **TWO_EXPERTS, model_type="mimo_v2_flash", head_dim=12, v_head_dim=3, sliding_window=3, n_routed_experts=4,
    ),
}


def weight(name: str, like: torch.Tensor) -> torch.Tensor:
    salt = sum(i * byte for i, byte in enumerate(name.encode(), 1))
    index = torch.arange(like.numel(), dtype=torch.float64).reshape(like.shape)
    if not like.is_floating_point():  # The experts of each token, of four.
        return index.long() * 3 % 4
    return torch.sin(index * index * 0.37 + salt).float()


def rounded(x: torch.Tensor) -> list[float]:
    return [float(f"{value:.5g}") for value in x.flatten().tolist()]


def record(settings: dict[str, Any]) -> dict[str, Any]:
    """The files, the logits of each row's last token, and the gradient of a loss by the embedding's table."""
    settings = copy.deepcopy(settings)
    length = settings.pop("length", 9)
    ids = (torch.arange(length) ** 2 // 2 + torch.tensor([[3], [7]])) % VOCAB
    config = transformers.AutoConfig.for_model(
        vocab_size=VOCAB, bos_token_id=None, eos_token_id=None, pad_token_id=None, **settings
    )
    with tempfile.TemporaryDirectory() as folder:
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
        file = pathlib.Path(folder, "model.safetensors")
        weights = {name: weight(name, x) for name, x in load_file(file).items()}
        save_file(weights, file, {"format": "pt"})
        model = transformers.AutoModelForCausalLM.from_pretrained(
            folder, attn_implementation="eager", experts_implementation="eager"
        )
        logits = model(ids, use_cache=False).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten()).backward()
        return {
            "config": json.loads(pathlib.Path(folder, "config.json").read_text()),
            "shapes": {name: list(x.shape) for name, x in weights.items()},
            "ids": ids.tolist(),
            "logits": [rounded(row) for row in logits[:, -1]],
            "gradient": rounded(model.get_input_embeddings().weight.grad),
        }


lines = [f"{json.dumps(name)}:{json.dumps(record(case), separators=(',', ':'))}" for name, case in CASES.items()]
print("{" + ",\n".join(lines) + "}")
