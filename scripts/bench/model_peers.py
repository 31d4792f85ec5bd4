"""The jobs of models.py that need transformers: making the models' files, and timing the encoder's peers."""

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import gguf
import onnxruntime
import torch
import transformers

import peer
from peer import Array


def checkpoint(family: str, config: str, to: str) -> None:
    """Saves random weights, in the dtype that such models are published in."""
    settings = transformers.AutoConfig.for_model(family, **json.loads(config))
    if family == "bert":
        transformers.AutoModel.from_config(settings).save_pretrained(to)
    else:
        transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.bfloat16).save_pretrained(to)


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    """llama.cpp loads no model without a tokenizer, so this one has the tokens that it insists on."""
    kinds = {"<unk>": gguf.TokenType.UNKNOWN, "<s>": gguf.TokenType.CONTROL, "</s>": gguf.TokenType.CONTROL}
    kinds |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    kinds |= {f"word{i}": gguf.TokenType.NORMAL for i in range(len(kinds), size)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(kinds))
    writer.add_token_types(list(kinds.values()))


def to_gguf(folder: str, format_name: str, to: str) -> None:
    """The file is only for timing: llama.cpp pairs the rotary features in another order, so its logits differ."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    config, writer = model.config, gguf.GGUFWriter(to, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    add_vocabulary(writer, config.vocab_size)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        stored = gguf.GGMLQuantizationType[format_name if weight.ndim == 2 else "F32"]
        packed = gguf.quantize(weight.float().numpy(), stored)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), packed, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def onnx_session(model: Array, ids: Array) -> onnxruntime.InferenceSession:
    class HiddenStates(torch.nn.Module):  # type: ignore[misc]  # The checks run without PyTorch.
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: Array) -> Array:
            return self.model(ids).last_hidden_state

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "encoder.onnx"
        torch.onnx.export(HiddenStates().eval(), (ids,), path, input_names=["ids"], dynamo=False)
        return onnxruntime.InferenceSession(path, options)


def encode(folder: str, batch: str, length: str) -> None:
    """Prints the seconds of PyTorch and of ONNX Runtime."""
    model = transformers.AutoModel.from_pretrained(folder)
    ids = torch.randint(300, 1000, (int(batch), int(length)))
    print(peer.best(lambda: model(ids)))
    session = onnx_session(model, ids)
    print(peer.best(lambda: session.run(None, {"ids": ids.numpy()})))


def read() -> None:
    """Prints the seconds to read a byte of memory, in a sum or in a product with a vector, whichever is faster."""
    x, vector = torch.ones(2**16, 2**12), torch.ones(2**12)
    print(min(peer.best(x.sum), peer.best(lambda: x @ vector)) / x.nbytes)


JOBS: dict[str, Callable[..., None]] = {"checkpoint": checkpoint, "gguf": to_gguf, "encode": encode, "read": read}

if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    JOBS[sys.argv[1]](*sys.argv[2:])
