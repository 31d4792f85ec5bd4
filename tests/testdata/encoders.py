"""Writes encoders.json: what transformers, sentence-transformers and PEFT save and compute for small models.

    python encoders.py > encoders.json      # with transformers 5.17, sentence-transformers 6.3 and peft 0.22

Each weight is a function of its name, as in models.py.
"""

import json
import pathlib
import string
import tempfile
from typing import Any

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer

IDS = [[3, 1, 4, 1, 5, 9, 2, 6, 5], [10, 0, 7, 8, 2, 2, 0, 1, 6]]  # 1 is RoBERTa's padding token.
TYPES = [[0, 0, 0, 0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 1, 1, 1, 1, 1]]
SIZES = dict(vocab_size=11, hidden_size=4, num_attention_heads=2, num_hidden_layers=1, max_position_embeddings=40)
TASKS = {
    "base": "AutoModel",
    "masked_lm": "AutoModelForMaskedLM",
    "pretraining": "AutoModelForPreTraining",
    "sequence": "AutoModelForSequenceClassification",
    "token": "AutoModelForTokenClassification",
    "answer": "AutoModelForQuestionAnswering",
}
ENCODERS = [
    ("bert", "base", dict(num_hidden_layers=2)),
    ("bert", "masked_lm", dict(tie_word_embeddings=False, hidden_act="relu")),
    ("bert", "pretraining", dict(is_decoder=True)),
    ("bert", "sequence", dict(id2label={0: "no", 1: "maybe", 2: "yes"})),
    ("bert", "answer", {}),
    ("roberta", "masked_lm", dict(hidden_act="relu")),
    ("roberta", "token", dict(num_labels=3)),
    ("xlm-roberta", "sequence", {}),
    ("distilbert", "masked_lm", {}),
    ("distilbert", "sequence", {}),
    ("mpnet", "base", dict(num_hidden_layers=2)),
]

LETTERS = string.ascii_lowercase
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *("##" + letter for letter in LETTERS)]
TOKENIZER = {
    "vocab.txt": "\n".join(VOCABULARY) + "\n",
    "tokenizer_config.json": dict(tokenizer_class="BertTokenizer", do_lower_case=False),
}
TEXTS = ["a Cat", "the quick brown fox jumps over the lazy dog again", "", "two words"]


def modules(*names: str) -> list[dict[str, Any]]:
    paths = ["", *(f"{i}_{name}" for i, name in enumerate(names, 1))]
    return [
        dict(idx=i, name=str(i), path=path, type="sentence_transformers.models." + name)
        for i, (path, name) in enumerate(zip(paths, ["Transformer", *names]))
    ]


SWITCHES = "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken".split()
EMBEDDERS = {
    "no modules": {},
    "every pooling": {
        "modules.json": modules("Pooling"),
        "1_Pooling/config.json": {"word_embedding_dimension": 4} | {"pooling_mode_" + key: True for key in SWITCHES},
        "sentence_bert_config.json": dict(max_seq_length=20, do_lower_case=True),
    },
    "further modules": {
        "modules.json": modules("Pooling", "Dense", "Dense", "LayerNorm", "Normalize"),
        "1_Pooling/config.json": dict(embedding_dimension=4, pooling_mode="max"),
        "2_Dense/config.json": dict(in_features=4, out_features=5, activation_function="torch.nn.Tanh"),
        "2_Dense/model.safetensors": {"linear.weight": [5, 4], "linear.bias": [5]},
        "3_Dense/config.json": dict(
            in_features=5, out_features=3, bias=False, use_residual=True, activation_function="torch.nn.Identity"
        ),
        "3_Dense/model.safetensors": {"linear.weight": [3, 5], "residual.weight": [3, 5]},
        "4_LayerNorm/config.json": dict(dimension=3),
        "4_LayerNorm/model.safetensors": {"norm.weight": [3], "norm.bias": [3]},
    },
    "a prompt that is not pooled": {
        "modules.json": modules("Pooling"),
        "1_Pooling/config.json": dict(
            embedding_dimension=4, pooling_mode=["weightedmean", "cls", "mean"], include_prompt=False
        ),
        "config_sentence_transformers.json": dict(prompts=dict(query="find "), default_prompt_name="query"),
    },
}

Files = dict[str, Any]  # By name: a text, a value for JSON, or the shapes of some tensors.


def weight(name: str, shape: list[int]) -> torch.Tensor:
    salt = sum(i * byte for i, byte in enumerate(name.encode(), 1))
    index = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(index * index * 0.37 + salt).float().reshape(shape)


def saved(model: Any) -> Files:
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        [config], [weights] = (list(pathlib.Path(folder).glob(name)) for name in ("*config.json", "*.safetensors"))
        shapes = {name: list(x.shape) for name, x in load_file(weights).items()}
        return {config.name: json.loads(config.read_text()), weights.name: shapes}


def written(files: Files) -> str:
    folder = tempfile.mkdtemp(dir=scratch.name)
    for name, contents in files.items():
        path = pathlib.Path(folder, name)
        path.parent.mkdir(exist_ok=True)
        if name.endswith("safetensors"):
            save_file({key: weight(key, shape) for key, shape in contents.items()}, path, {"format": "pt"})
        else:
            path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
    return folder


def rounded(x: torch.Tensor) -> Any:
    return x.double().round(decimals=6).tolist()


def checkpoint(model_type: str, task: str, settings: dict[str, Any]) -> Files:
    ffn = {"hidden_dim" if model_type == "distilbert" else "intermediate_size": 6}
    config = transformers.AutoConfig.for_model(model_type, **SIZES | ffn | settings)
    return saved(getattr(transformers, TASKS[task]).from_config(config))


def encoder(model_type: str, task: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The first result of the model. Of a result for each token, it keeps that of the last."""
    files = checkpoint(model_type, task, settings)
    model = getattr(transformers, TASKS[task]).from_pretrained(written(files))
    types = dict(token_type_ids=torch.tensor(TYPES)) if model_type == "bert" else {}
    results = model(torch.tensor(IDS), **types)
    kept = torch.stack(results[:2]) if task == "answer" else results[0] if task == "sequence" else results[0][:, -1]
    return dict(files=files, task=task, result=rounded(kept))


def adapted(base: Files, **settings: Any) -> dict[str, Any]:
    model = transformers.AutoModel.from_pretrained(written(base))
    files = saved(peft.get_peft_model(model, peft.LoraConfig(**settings)))
    files["adapter_config.json"]["base_model_name_or_path"] = None
    files["adapter_config.json"]["target_modules"].sort()
    model = peft.PeftModel.from_pretrained(transformers.AutoModel.from_pretrained(written(base)), written(files))
    return dict(files=files, result=rounded(model(torch.tensor(IDS))[0][:, -1]))


def lines(entries: dict[str, Any]) -> str:
    pairs = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in entries.items())
    return "{\n" + ",\n".join(pairs) + "}"


torch.set_grad_enabled(False)
scratch = tempfile.TemporaryDirectory()
encoders = {f"{model_type} {task}": encoder(model_type, task, settings) for model_type, task, settings in ENCODERS}

reader = checkpoint("bert", "base", dict(vocab_size=len(VOCABULARY))) | TOKENIZER
embedders = {}
for name, files in EMBEDDERS.items():
    vectors = SentenceTransformer(written(reader | files)).encode(TEXTS, convert_to_tensor=True)
    embedders[name] = dict(files=files, result=rounded(vectors))

ranker = checkpoint("bert", "sequence", dict(vocab_size=len(VOCABULARY), num_labels=1)) | TOKENIZER
scores = CrossEncoder(written(ranker)).predict([("a dog", text) for text in TEXTS], convert_to_tensor=True)

lora = adapted(encoders["bert base"]["files"], r=3, lora_alpha=2, use_rslora=True, target_modules=["value", "dense"])
others = dict(ids=IDS, types=TYPES, texts=TEXTS, reader=reader, ranker=ranker, scores=rounded(scores), lora=lora)
print(f'{lines(others)[:-1]},\n"encoders":{lines(encoders)},\n"embedders":{lines(embedders)}}}')
