"""Records what transformers makes of small tokenizers of every family, in cases.json.gz beside this file.

Usage: python record.py, with transformers 5.17, tokenizers and sentencepiece installed.
With the names of published models as arguments, it records those instead, on many more texts, in the current folder.
Check that file with: go test ./internal/tokenizer -run Recorded -cases $PWD/cases.json.gz
"""

import gzip
import io
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from huggingface_hub import snapshot_download
from sentencepiece import sentencepiece_model_pb2
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import AutoTokenizer

Files = dict[str, str]

TEXTS = [
    "",
    " ",
    "The capital of France is Paris, isn't it? I'LL say it's 3.14159 or 1234567.",
    "  two  spaces,\ta tab\r\nand\n\n lines \u00a0\u3000 ",
    "Größe, naïve cafe\u0301, İstanbul, ΟΔΟΣ, HTMLParser camelCase snake_case",
    "東京は晴れ。 👩\u200d👩\u200d👧 🙂 한국어 \u1112\u1161\u11ab ภาษาไทย नमस्ते",
    "ﬁ ｆｕｌｌ ① \x00\x07\u200b\ufffd\u00ad ▁ a▁b",
    "for i = 1, #t do print(t[i] .. '--') end // a/b\n",
    "a" * 130 + " e" + "\u0323\u0301" * 20,
    "<s>one</s> <s> two [SEP] <mask> x <|endoftext|><|im_end|>\n<bos>",
    "a  <left>  b  <right>  c word sword word. LOUD loud <plain> <extra_id_1>",
]
CORPUS = TEXTS[2:6] + ["the rain in the south and the sun in the north are there, and then they are not"] * 3

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
GPT_OSS = (
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
)
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
]
FLAGGED = [
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("word", single_word=True),
    AddedToken("LOUD"),
    AddedToken("<plain>", normalized=False),
]


def trained(model: Any, trainer: Any, **stages: Any) -> Tokenizer:
    tokenizer = Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_tokens(FLAGGED)
    return tokenizer


def byte_level(*patterns: str, ignore_merges: bool = False) -> Tokenizer:
    splits = [splitters.Split(Regex(pattern), "isolated") for pattern in patterns]
    trainer = trainers.BpeTrainer(
        vocab_size=400,
        initial_alphabet=splitters.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>", "<|im_end|>", "<s>", "</s>"],
    )
    return trained(
        models.BPE(ignore_merges=ignore_merges),
        trainer,
        pre_tokenizer=splitters.Sequence([*splits, splitters.ByteLevel(add_prefix_space=False, use_regex=not splits)]),
        decoder=decoders.ByteLevel(),
    )


def starting_with_bos(tokenizer: Tokenizer) -> Tokenizer:
    bos = [("<s>", tokenizer.token_to_id("<s>"))]
    template = processors.TemplateProcessing(single="<s> $A", pair="<s> $A <s>:1 $B:1", special_tokens=bos)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def with_bytes(tokenizer: Tokenizer) -> Tokenizer:
    """Puts a token for each byte in the vocabulary, as SentencePiece does."""
    spec = json.loads(tokenizer.to_str())
    vocab = spec["model"]["vocab"]
    for token in (f"<0x{byte:02X}>" for byte in range(256)):
        if isinstance(vocab, dict):
            vocab[token] = len(vocab)
        else:
            vocab.append([token, 0.0])
    spec["model"]["byte_fallback"] = True
    return Tokenizer.from_str(json.dumps(spec))


def llama2() -> Tokenizer:
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer = trained(
        models.BPE(unk_token="<unk>", fuse_unk=True),
        trainers.BpeTrainer(vocab_size=200, special_tokens=["<unk>", "<s>", "</s>"]),
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]),
        decoder=decoders.Sequence(steps),
    )
    return with_bytes(starting_with_bos(tokenizer))


def bert() -> Tokenizer:
    return trained(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(vocab_size=250, special_tokens=["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]),
        normalizer=normalizers.BertNormalizer(),
        pre_tokenizer=splitters.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
        decoder=decoders.WordPiece(),
    )


def character_map() -> bytes:
    """A few rules, compiled by SentencePiece."""
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as rules:
        rules.write("FB01\t66 69\n2460\t31\n65 301\tE9\nA0\t20\n9\t20\n7\t\nFF46\t66\n")
        rules.flush()
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=model,
            model_type="char",
            normalization_rule_tsv=rules.name,
            minloglevel=2,
        )
    return sentencepiece_model_pb2.ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap


def unigram() -> Tokenizer:
    squeeze = normalizers.Replace(Regex(" {2,}"), " ")
    return trained(
        models.Unigram(),
        trainers.UnigramTrainer(vocab_size=150, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], unk_token="<unk>"),
        normalizer=normalizers.Sequence([normalizers.Precompiled(character_map()), squeeze]),
        pre_tokenizer=splitters.Metaspace(),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 0)),
        decoder=decoders.Metaspace(),
    )


def folder(tokenizer: Tokenizer, model_type: str, name: str | None, **settings: Any) -> Files:
    return {
        "tokenizer.json": tokenizer.to_str(),
        "config.json": json.dumps({"model_type": model_type}),
        "tokenizer_config.json": json.dumps(settings | ({"tokenizer_class": name} if name else {})),
    }


def older_files(files: Files, **more: Any) -> Files:
    model = json.loads(files.pop("tokenizer.json"))["model"]
    if "merges" in model:
        files["vocab.json"] = json.dumps(model["vocab"])
        files["merges.txt"] = "#version: 0.2\n" + "".join(f"{a} {b}\n" for a, b in model["merges"])
    else:
        files["vocab.txt"] = "".join(token + "\n" for token in sorted(model["vocab"], key=model["vocab"].get))
    return files | {f"{name}.json": json.dumps(value) for name, value in more.items()}


def families() -> Iterator[tuple[str, Files]]:
    gpt2, llama, words, pieces, plain = byte_level(), llama2(), bert(), unigram(), "PreTrainedTokenizerFast"
    llama3 = starting_with_bos(byte_level(LLAMA3, ignore_merges=True))
    listed = {"400": {"content": "<new>", "special": True}, "401": {"content": "<right>", "rstrip": True}}
    yield "gpt2", folder(gpt2, "gpt2", None, model_max_length=1024)
    yield "gpt2 with a prefix space", folder(gpt2, "gpt2", "GPT2TokenizerFast", add_prefix_space=True)
    yield "gpt2 from vocab.json", older_files(folder(gpt2, "gpt2", None, add_bos_token=True))
    yield "neox", folder(llama3, "gpt_neox", None)
    mask = {"__type": "AddedToken", "content": "<mask>", "lstrip": True}
    yield "roberta", folder(gpt2, "roberta", None, mask_token=mask)
    yield "llama 3", folder(llama3, "llama", plain, bos_token="<s>", eos_token="</s>", truncation_side="left")
    yield "gpt-oss", folder(byte_level(GPT_OSS, ignore_merges=True), "gpt_oss", plain, split_special_tokens=True)
    yield "deepseek", folder(byte_level(*DEEPSEEK), "deepseek_v3", "LlamaTokenizerFast", add_bos_token=True)
    yield "qwen2", folder(llama3, "qwen2", "LlamaTokenizerFast", eos_token="<|im_end|>", added_tokens_decoder=listed)
    yield "qwen3.5", folder(llama3, "qwen3_5", None, extra_special_tokens={"image_token": "<plain>"})
    yield "llama 2", folder(llama, "llama", "LlamaTokenizer", add_eos_token=True)
    yield "llama 2, legacy", folder(llama, "llama", "LlamaTokenizer", legacy=True, padding_side="right")
    yield "llama 2, no prefix space", folder(llama, "llama", "LlamaTokenizer", add_prefix_space=False)
    yield "mistral and phi3", folder(llama, "phi3", "LlamaTokenizer", additional_special_tokens=["<|im_end|>"])
    yield "gemma", folder(llama, "gemma2", "GemmaTokenizer")
    yield "bert", folder(words, "bert", None, model_max_length=512)
    yield "bert, cased", folder(words, "bert", "BertTokenizer", do_lower_case=False, tokenize_chinese_chars=False)
    yield "bert, as the file has it", folder(words, "bert", plain)
    yield "mpnet", folder(words, "mpnet", None, strip_accents=False)
    yield (
        "bert from vocab.txt",
        older_files(
            folder(words, "distilbert", None),
            added_tokens={"LOUD": 1000, "<plain>": 1001},
            special_tokens_map={"mask_token": {"content": "<mask>", "lstrip": True, "normalized": False}},
        ),
    )
    yield "xlm-roberta", folder(pieces, "xlm-roberta", None)
    yield "t5", folder(pieces, "t5", None, extra_ids=2)
    yield "unigram", folder(pieces, "bert", plain)
    yield "unigram with bytes", folder(with_bytes(pieces), "bert", plain)


def single_stages() -> Iterator[tuple[str, Files]]:
    """The stages that no family above has."""
    rows: list[tuple[Any, Any]] = [
        (normalizers.NFKC(), splitters.Whitespace()),
        (normalizers.NFD(), splitters.Digits(individual_digits=True)),
        (normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents()]), splitters.Digits()),
        (normalizers.Lowercase(), splitters.Punctuation("contiguous")),
        (normalizers.Strip(), splitters.CharDelimiterSplit(" ")),
        (normalizers.ByteLevel(), splitters.Split("Ġ", "merged_with_next")),
        (normalizers.NFC(), splitters.Split(Regex(r"\s"), "merged_with_previous")),
        (None, splitters.Split(Regex(r"\p{L}+|\d"), "removed", invert=True)),
        (None, splitters.Metaspace(prepend_scheme="first")),
    ]
    ends = {"end_of_word_suffix": "</w>", "continuing_subword_prefix": "@@"}
    for number, (normalizer, splitter) in enumerate(rows):
        trainer = trainers.BpeTrainer(vocab_size=300, special_tokens=["<unk>"], **ends)
        model = models.BPE(unk_token="<unk>", fuse_unk=number % 2 == 0, **ends)
        stages = {"normalizer": normalizer, "pre_tokenizer": splitter, "decoder": decoders.BPEDecoder()}
        tokenizer = trained(model, trainer, **stages)
        yield f"stages {number}", folder(tokenizer, "llama", "TokenizersBackend")
    trainer = trainers.WordLevelTrainer(special_tokens=["<unk>"])
    tokenizer = trained(models.WordLevel(unk_token="<unk>"), trainer, pre_tokenizer=splitters.WhitespaceSplit())
    yield "whole words", folder(tokenizer, "llama", "TokenizersBackend")


def awkward_texts(count: int, seed: int = 0) -> list[str]:
    """Scraps of the texts above, with white space and characters from all over Unicode between them."""
    rng = random.Random(seed)
    blocks = [(0, 0x80), (0x80, 0x800), (0x800, 0x3400), (0x3400, 0xD800), (0xE000, 0x10000), (0x1F000, 0x1FAC0)]

    def scrap() -> str:
        text = rng.choice(TEXTS[2:])
        start = rng.randrange(len(text))
        characters = "".join(chr(rng.randrange(*rng.choice(blocks))) for _ in range(rng.randint(1, 3)))
        space = "".join(rng.choices(" \n\t\r  ", k=rng.randint(1, 4)))
        return rng.choice([text[start : start + rng.randint(1, 25)], rng.choice(text.split()), characters, space])

    return ["".join(scrap() for _ in range(rng.randint(1, 8))) for _ in range(count)]


def record(name: str, files: Files, texts: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as path:
        for file, text in files.items():
            Path(path, file).write_text(text, encoding="utf-8")
        tokenizer = AutoTokenizer.from_pretrained(path)
    rng, decode, rows = random.Random(0), tokenizer.backend_tokenizer.decode, []
    for text in texts:
        pair, max_length = rng.choice(texts[1:]), rng.randint(8, 40)
        paired = tokenizer(text, pair, truncation=True, max_length=max_length, return_token_type_ids=True)
        ids = tokenizer.encode(text)
        shuffled = rng.sample(ids, len(ids))
        rows.append(
            {
                "text": text,
                "ids": ids,
                "bare": tokenizer.encode(text, add_special_tokens=False, truncation=True, max_length=5),
                "decoded": decode(ids),
                "shuffled": shuffled,
                "shuffledText": decode(shuffled, skip_special_tokens=False),
                "pair": pair,
                "maxLength": max_length,
                "paired": {"ids": paired.input_ids, "types": paired.token_type_ids},
            }
        )
    roles = {role: tokenizer.convert_tokens_to_ids(token) for role, token in tokenizer.special_tokens_map.items()}
    return {"name": name, "files": files, "padsLeft": tokenizer.padding_side == "left", "roles": roles, "rows": rows}


def published(name: str) -> Files:
    path = Path(snapshot_download(name, allow_patterns=["*.json", "*.txt"], ignore_patterns=["*/*"]))
    return {file.name: file.read_bytes().decode() for file in path.iterdir() if file.suffix in (".json", ".txt")}


def write(path: Path, cases: list[dict[str, Any]]) -> None:
    path.write_bytes(gzip.compress(json.dumps(cases, ensure_ascii=False).encode(), compresslevel=6, mtime=0))


if __name__ == "__main__":
    if sys.argv[1:]:
        many = TEXTS + awkward_texts(3000)
        write(Path("cases.json.gz"), [record(name, published(name), many) for name in sys.argv[1:]])
    else:
        cases = [record(name, files, TEXTS) for name, files in [*families(), *single_stages()]]
        write(Path(__file__).with_name("cases.json.gz"), cases)
