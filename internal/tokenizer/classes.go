package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// For most tokenizer classes, transformers takes only the vocabulary, the merges and the post-processor from
// tokenizer.json. It builds the other stages afresh, from the class and tokenizer_config.json, and the ids can differ
// from those of the file alone. This file has what it builds for each class, as of transformers 5.17.

// plainClass takes tokenizer.json as it is.
const plainClass = "TokenizersBackend"

type class struct {
	// rebuild replaces the stages of a spec.
	rebuild func(*spec, *settings)
	// tokens has the default token for each of [standardRoles], separated by spaces. "-" is none.
	tokens string
	// postProcessor, unless nil, replaces that of the file.
	postProcessor func(roleIDs) postProcessor
	padsLeft      bool
}

func classNamed(name string) (class, bool) {
	const (
		gpt2Tokens    = "<|endoftext|> <|endoftext|> <|endoftext|>"
		qwenTokens    = "- <|endoftext|> <|endoftext|> - <|endoftext|>"
		bertTokens    = "- - [UNK] [SEP] [PAD] [CLS] [MASK]"
		mpnetTokens   = "<s> </s> [UNK] </s> <pad> <s> <mask>"
		robertaTokens = "<s> </s> <unk> </s> <pad> <s> <mask>"
	)
	switch name {
	case plainClass:
		return class{rebuild: func(*spec, *settings) {}}, true
	case "GPT2Tokenizer":
		return class{rebuild: rebuildGPT2, tokens: gpt2Tokens}, true
	case "GPTNeoXTokenizer":
		return class{rebuild: rebuildNeoX, tokens: gpt2Tokens + " - <|padding|>"}, true
	case "Qwen2Tokenizer":
		return class{rebuild: rebuildQwen2, tokens: qwenTokens}, true
	case "Qwen3_5Tokenizer":
		return class{rebuild: rebuildQwen35, tokens: qwenTokens}, true
	case "LlamaTokenizer":
		return class{rebuild: rebuildLlama, tokens: "<s> </s> <unk>", padsLeft: true}, true
	case "GemmaTokenizer":
		return class{rebuild: rebuildGemma, tokens: "<bos> <eos> <unk> - <pad> - <mask>", padsLeft: true}, true
	case "BertTokenizer", "DistilBertTokenizer":
		return class{rebuild: rebuildBERT, tokens: bertTokens, postProcessor: likeBERT}, true
	case "MPNetTokenizer":
		return class{rebuild: rebuildMPNet, tokens: mpnetTokens, postProcessor: likeRoberta}, true
	case "RobertaTokenizer", "BartTokenizer":
		return class{rebuild: rebuildGPT2, tokens: robertaTokens, postProcessor: likeRoberta}, true
	case "XLMRobertaTokenizer":
		return class{rebuild: rebuildXLMRoberta, tokens: robertaTokens, postProcessor: likeXLMRoberta}, true
	case "T5Tokenizer":
		return class{rebuild: rebuildT5, tokens: "- </s> <unk> - <pad>", postProcessor: likeT5}, true
	default:
		return class{}, false
	}
}

// roleIDs gives the id of the token for a role.
type roleIDs func(role string) int32

func likeBERT(id roleIDs) postProcessor    { return bertLayouts(id("cls_token"), id("sep_token")) }
func likeRoberta(id roleIDs) postProcessor { return robertaLayouts(id("cls_token"), id("sep_token")) }
func likeXLMRoberta(id roleIDs) postProcessor {
	return robertaLayouts(id("bos_token"), id("eos_token"))
}
func likeT5(id roleIDs) postProcessor { return surroundingLayouts(nil, []int32{id("eos_token")}, 0) }

// usualClass returns the class that transformers registers for a model_type, or "".
func usualClass(modelType string) string {
	switch modelType {
	case "gpt2", "phi":
		return "GPT2Tokenizer"
	case "gpt_neox", "olmo", "olmoe":
		return "GPTNeoXTokenizer"
	case "qwen2", "qwen2_moe", "qwen2_vl", "qwen2_5_vl", "qwen3", "qwen3_moe", "qwen3_next", "qwen3_vl", "qwen3_vl_moe":
		return "Qwen2Tokenizer"
	case "qwen3_5", "qwen3_5_moe", "qwen3_5_text":
		return "Qwen3_5Tokenizer"
	case "gemma", "gemma2", "gemma3", "gemma3_text", "gemma3n", "gemma3n_text":
		return "GemmaTokenizer"
	case "bert", "distilbert":
		return "BertTokenizer"
	case "mpnet":
		return "MPNetTokenizer"
	case "roberta", "bart":
		return "RobertaTokenizer"
	case "xlm-roberta":
		return "XLMRobertaTokenizer"
	case "t5":
		return "T5Tokenizer"
	case "mistral", "mistral3", "ministral", "ministral3", "mixtral", "phi3", "phimoe", "olmo2", "olmo3",
		"deepseek_v2", "deepseek_v3", "deepseek_v32", "deepseek_v4", "kimi_k25", "kimi_linear", "minimax_m2",
		"mimo_v2_flash", "glm", "glm4", "glm4_moe", "glm4_moe_lite", "nemotron", "modernbert":
		return plainClass
	default:
		return ""
	}
}

// chooseClass returns the class for a model_type and the class that the files name, either of which may be "".
func chooseClass(modelType, named string, s *spec) string {
	named = strings.TrimSuffix(named, "Fast")
	usual := usualClass(modelType)
	switch {
	case usual == plainClass, modelType == "qwen2": // Many of these models name a class that is wrong.
		return usual
	case named == "PreTrainedTokenizer":
		return plainClass
	case named == "LlamaTokenizer" && s.Decoder.Type == "ByteLevel":
		// DeepSeek's distilled models name this class, which would lose every space of a byte-level vocabulary.
		return plainClass
	default:
		return cmp.Or(named, usual)
	}
}

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)`
	whiteSpace   = `\s*[\r\n]+|\s+(?!\S)|\s+`
	qwen2Words   = contractions + `|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + whiteSpace
	qwen35Words  = contractions + `|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + whiteSpace
)

func rebuildGPT2(s *spec, from *settings) {
	s.Normalizer = component{}
	s.PreTokenizer = component{Type: "ByteLevel", AddPrefixSpace: new(orDefault(from.AddPrefixSpace, false))}
	s.Model = modelSpec{Type: "BPE", Vocab: s.Model.Vocab, Merges: s.Model.Merges}
	s.Decoder = component{Type: "ByteLevel"}
}

func rebuildNeoX(s *spec, from *settings) {
	rebuildGPT2(s, from)
	s.Normalizer = component{Type: "NFC"}
	s.PostProcessor = component{}
}

func rebuildQwen2(s *spec, from *settings) {
	rebuildQwen(s, from, qwen2Words)
	from.resetsFlags = true
}

func rebuildQwen35(s *spec, from *settings) { rebuildQwen(s, from, qwen35Words) }

func rebuildQwen(s *spec, from *settings, words string) {
	rebuildGPT2(s, from)
	s.Normalizer = component{Type: "NFC"}
	toBytes := s.PreTokenizer
	toBytes.UseRegex = new(false)
	split := component{Type: "Split", Pattern: pattern{Regex: words}, Behavior: "Isolated"}
	s.PreTokenizer = component{Type: "Sequence", PreTokenizers: []component{split, toBytes}}
}

// rebuildSentencePieceBPE sets what Llama and Gemma share.
func rebuildSentencePieceBPE(s *spec) {
	s.Model = modelSpec{Type: "BPE", Vocab: s.Model.Vocab, Merges: s.Model.Merges}
	s.Model.FuseUnknown, s.Model.ByteFallback = true, true
	unmark := component{Type: "Replace", Pattern: pattern{String: spaceMarker}, Content: " "}
	s.Decoder = component{Type: "Sequence", Decoders: []component{unmark, {Type: "ByteFallback"}, {Type: "Fuse"}}}
}

func rebuildLlama(s *spec, from *settings) {
	rebuildSentencePieceBPE(s)
	scheme := "never"
	if orDefault(from.AddPrefixSpace, true) {
		scheme = "first"
		if from.Legacy {
			scheme = "always"
		}
		s.Decoder.Decoders = append(s.Decoder.Decoders, component{Type: "Strip", Content: " ", Start: 1})
	}
	s.Normalizer = component{}
	s.PreTokenizer = component{Type: "Metaspace", PrependScheme: scheme, Split: new(false)}
}

func rebuildGemma(s *spec, from *settings) {
	rebuildSentencePieceBPE(s)
	s.Model.UnknownToken = new(from.named["unk_token"].Content)
	s.Normalizer = component{Type: "Replace", Pattern: pattern{String: " "}, Content: spaceMarker}
	s.PreTokenizer = component{}
}

func rebuildBERT(s *spec, from *settings) {
	s.Normalizer = component{
		Type:         "BertNormalizer",
		CleanText:    true,
		SpaceChinese: orDefault(from.SpaceChinese, true),
		StripAccents: from.StripAccents,
		Lowercase:    orDefault(from.Lowercase, true),
	}
	s.PreTokenizer = component{Type: "BertPreTokenizer"}
	s.Model = modelSpec{Type: "WordPiece", Vocab: s.Model.Vocab, Prefix: "##", MaxWordChars: 100}
	s.Model.UnknownToken = new(from.named["unk_token"].Content)
	s.Decoder = component{Type: "WordPiece", Prefix: "##", Cleanup: true}
}

func rebuildMPNet(s *spec, from *settings) {
	rebuildBERT(s, from)
	mask := from.named["mask_token"]
	mask.LStrip = true
	from.named["mask_token"] = mask
}

// rebuildUnigram keeps only the character map of the file's normalisers.
func rebuildUnigram(s *spec, unknownID int32, addsPrefixSpace bool) {
	normalizers := append(s.Normalizer.Normalizers, s.Normalizer)
	s.Normalizer = component{}
	if i := slices.IndexFunc(normalizers, func(c component) bool { return c.Type == "Precompiled" }); i >= 0 {
		s.Normalizer = normalizers[i]
	}
	metaspace := component{Type: "Metaspace", AddPrefixSpace: &addsPrefixSpace}
	s.PreTokenizer = component{Type: "Sequence", PreTokenizers: []component{{Type: "WhitespaceSplit"}, metaspace}}
	s.Model = modelSpec{Type: "Unigram", Vocab: s.Model.Vocab, UnknownID: &unknownID}
	s.Decoder = metaspace
}

func rebuildXLMRoberta(s *spec, from *settings) {
	rebuildUnigram(s, 3, orDefault(from.AddPrefixSpace, true))
}

func rebuildT5(s *spec, from *settings) {
	const usualSentinels, maxSentinels = 100, 10_000
	rebuildUnigram(s, 2, true)
	sentinels := cmp.Or(from.ExtraIDs, new(usualSentinels))
	for i := range min(*sentinels, maxSentinels) {
		from.extra = append(from.extra, addedToken{Content: fmt.Sprintf("<extra_id_%d>", i), Special: true})
	}
}
