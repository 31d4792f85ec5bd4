"""Records what transformers makes of one published decoder and one encoder, in published.json beside this file."""

import json
from pathlib import Path

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

DECODER = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]
TEXTS = ["A café in 東京, isn't it?", "Tensors are split over a mesh of devices, and summed again."]

torch.set_grad_enabled(False)

name, commit = DECODER.split("@")
tokenizer = AutoTokenizer.from_pretrained(name, revision=commit)
prompt = tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True, return_tensors="pt")
decoder = AutoModelForCausalLM.from_pretrained(name, revision=commit, dtype=torch.float32)
ids = decoder.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt.input_ids.shape[1] :]
answer = tokenizer.decode(ids, skip_special_tokens=True)

name, commit = ENCODER.split("@")
batch = AutoTokenizer.from_pretrained(name, revision=commit)(TEXTS, padding=True, return_tensors="pt")
states = AutoModel.from_pretrained(name, revision=commit)(**batch).last_hidden_state
embeddings = torch.nn.functional.normalize((states * batch.attention_mask[..., None]).sum(1))
first_columns = embeddings[:, :8].double().round(decimals=6).tolist()

recorded = {
    "decoder": {"name": DECODER, "messages": MESSAGES, "answer": answer},
    "encoder": {"name": ENCODER, "texts": TEXTS, "first_columns": first_columns},
}
Path(__file__).with_name("published.json").write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n")
