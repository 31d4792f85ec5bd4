package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/limit"
)

// spec is the contents of tokenizer.json. It describes each stage of a tokenizer.
type spec struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    component
	PreTokenizer  component `json:"pre_tokenizer"`
	Model         modelSpec
	PostProcessor component `json:"post_processor"`
	Decoder       component
	// These two give only defaults. Nothing is truncated or padded unless a call asks for it.
	Truncation struct{ Direction string }
	Padding    struct {
		Direction string
		PadToken  string `json:"pad_token"`
	}
}

// component describes a normaliser, a pre-tokeniser, a post-processor or a decoder. Each type reads a few of the
// fields. The zero value does nothing.
type component struct {
	Type string

	// The parts of a Sequence.
	Normalizers, PreTokenizers, Processors, Decoders []component

	Pattern pattern
	Content string

	// Of normalisers.
	CleanText    bool  `json:"clean_text"`
	SpaceChinese bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool
	StripLeft    bool `json:"strip_left"`
	StripRight   bool `json:"strip_right"`
	Prepend      string
	CharacterMap []byte `json:"precompiled_charsmap"`

	// Of pre-tokenisers.
	Behavior         string
	Invert           bool
	Delimiter        string
	IndividualDigits bool  `json:"individual_digits"`
	AddPrefixSpace   *bool `json:"add_prefix_space"`
	UseRegex         *bool `json:"use_regex"`
	Replacement      string
	PrependScheme    string `json:"prepend_scheme"`
	Split            *bool

	// Of post-processors. Sep and Cls are each a token and its id.
	Single, Pair  []templateItem
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
	Sep, Cls      [2]any

	// Of decoders.
	Prefix, Suffix string
	Cleanup        bool
	Start, Stop    int
}

// stages counts a component and all its parts.
func (c component) stages() int {
	count := 1
	for _, part := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders) {
		count += part.stages()
	}
	return count
}

// checkLimits refuses what would multiply the work for each character, or overflow the stack.
func (s *spec) checkLimits() error {
	const maxStages, maxAffixBytes = 200, 16
	if s.Normalizer.stages()+s.PreTokenizer.stages()+s.PostProcessor.stages()+s.Decoder.stages() > maxStages {
		return limit.Errorf(limit.ErrExceeded, "it has more than the limit of %d stages", maxStages)
	}
	if max(len(s.Model.Prefix), len(s.Model.Suffix)) > maxAffixBytes {
		return limit.Errorf(limit.ErrExceeded, "its prefix or suffix of words is longer than %d bytes", maxAffixBytes)
	}
	return nil
}

// templateItem is either a special token's name, or "A" or "B" for one of the texts.
type templateItem struct {
	SpecialToken, Sequence *struct {
		ID     string
		TypeID int32 `json:"type_id"`
	}
}

type modelSpec struct {
	Type   string
	Vocab  vocabulary
	Merges mergeList

	UnknownToken *string `json:"unk_token"`
	UnknownID    *int32  `json:"unk_id"`
	Prefix       string  `json:"continuing_subword_prefix"`
	Suffix       string  `json:"end_of_word_suffix"`
	MaxWordChars int     `json:"max_input_chars_per_word"`
	FuseUnknown  bool    `json:"fuse_unk"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`
	Dropout      float64
}

// kind returns the type of the model, which older files leave to be seen from its fields.
func (m *modelSpec) kind() string {
	switch {
	case m.Type != "":
		return m.Type
	case m.Merges != nil:
		return "BPE"
	case m.Vocab.scores != nil:
		return "Unigram"
	default:
		return "WordPiece"
	}
}

func newModel(guard *limit.Guard, m *modelSpec) (model, error) {
	switch kind := m.kind(); kind {
	case "BPE":
		return newBPE(m)
	case "WordPiece":
		return newWordPiece(m)
	case "Unigram":
		return newUnigram(guard, m)
	case "WordLevel":
		return newWordLevel(m)
	default:
		return nil, unsupported("model", kind)
	}
}

// mergeList is the pairs that BPE joins, earliest first. A file has each as ["a", "b"], or in the older form "a b".
type mergeList [][2]string

func (m *mergeList) UnmarshalJSON(text []byte) error {
	var lines []string
	if firstByteInList(text) != '"' {
		return json.Unmarshal(text, (*[][2]string)(m))
	}
	err := json.Unmarshal(text, &lines)
	if err == nil {
		*m, err = parseMerges(lines)
	}
	return err
}

func unsupported(stage, kind string) error {
	return fmt.Errorf("the %s %q is not supported", stage, kind)
}

// orDefault returns a flag that a file may leave out.
func orDefault(flag *bool, otherwise bool) bool {
	if flag == nil {
		return otherwise
	}
	return *flag
}

// buildAll builds each part of a Sequence.
func buildAll[T any](parts []component, build func(component) (T, error)) ([]T, error) {
	built := make([]T, len(parts))
	for i, part := range parts {
		var err error
		built[i], err = build(part)
		if err != nil {
			return nil, err
		}
	}
	return built, nil
}
