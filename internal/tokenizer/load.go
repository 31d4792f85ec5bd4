package tokenizer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path"
	"strings"

	"github.com/tlua/tlua/internal/limit"
)

// ErrMissing is the error for a folder that has no tokenizer's vocabulary.
var ErrMissing = errors.New("no tokenizer")

// Load reads the tokenizer of a model's folder. Given a JSON file instead, it reads that alone, as a tokenizer.json.
func Load(ctx context.Context, memory limit.Memory, files fs.FS, source string) (t *Tokenizer, err error) {
	info, err := fs.Stat(files, source)
	if err != nil {
		return nil, err
	}
	err = limit.Run(ctx, memory, func(guard *limit.Guard) error {
		f := &folder{guard, limit.StepsOf(ctx), files, source, map[string][]byte{}}
		if info.IsDir() {
			t = f.load()
		} else {
			f.path = path.Dir(source)
			t = f.loadAlone(path.Base(source))
		}
		return nil
	})
	return t, err
}

func (f *folder) loadAlone(name string) *Tokenizer {
	var s spec
	f.readJSON(name, &s)
	from := &settings{named: map[string]addedToken{}}
	plain, _ := classNamed(plainClass)
	t := f.build(name, &s, from, plain, nil)
	t.files = map[string][]byte{specFile: f.contents[name], settingsFile: from.withClass(plainClass)}
	return t
}

func (f *folder) load() *Tokenizer {
	s, source, impliedClass := f.readSpec()
	from := f.readSettings()
	config := f.readModelConfig()
	name := cmp.Or(chooseClass(config.ModelType, cmp.Or(from.Class, config.Class), s), impliedClass)
	c, ok := classNamed(name)
	if !ok {
		const advice = "to use a tokenizer.json as it stands, load that file instead of its folder"
		f.check(settingsFile, fmt.Errorf("%w; %s", unsupported("tokenizer_class", name), advice))
	}
	if source == specFile {
		from.AddBOS, from.AddEOS = false, false // The file's post-processor decides.
	} else if name == plainClass {
		f.check(source, fmt.Errorf("it needs a %s beside it, or a tokenizer_class that says how to use it", specFile))
	}
	for i, content := range strings.Fields(c.tokens) {
		if content != "-" {
			from.setDefault(standardRoles[i], content)
		}
	}
	c.rebuild(s, from)
	listed := f.listedTokens(from, s.AddedTokens)
	if name != plainClass {
		s.AddedTokens = nil
	}
	t := f.build(source, s, from, c, listed)
	t.files, t.listsAdded = f.contents, from.Added != nil
	t.files[settingsFile] = from.withClass(name)
	return t
}

// modelConfig is the part of config.json that decides a tokenizer's class.
type modelConfig struct {
	ModelType string `json:"model_type"`
	Class     string `json:"tokenizer_class"`
}

func (f *folder) readModelConfig() (config modelConfig) {
	const name = "config.json"
	if text, ok := f.read(name); ok {
		delete(f.contents, name) // It is the model's to save.
		// Python writes these though JSON has no such numbers, and no model_type has one in its name.
		finite := strings.NewReplacer("Infinity", "0", "NaN", "0").Replace(string(text))
		f.decodeJSON(name, []byte(finite), &config)
	}
	return config
}

// readSpec reads tokenizer.json, or else the vocabulary from older files. It also returns the name of that file, and
// the class to assume if nothing names one.
func (f *folder) readSpec() (s *spec, source, impliedClass string) {
	s = &spec{}
	if f.readJSON(specFile, s) {
		return s, specFile, plainClass
	}
	if text, ok := f.read(wordPiecesFile); ok {
		s.Model.Vocab = parseVocabulary(string(text))
		return s, wordPiecesFile, "BertTokenizer"
	}
	if !f.readJSON(vocabularyFile, &s.Model.Vocab) {
		f.guard.Check(f.missing())
	}
	text, ok := f.read(mergesFile)
	if !ok {
		f.guard.Check(fmt.Errorf("%s has %w: it has %s, but not %s", f.path, ErrMissing, vocabularyFile, mergesFile))
	}
	merges, err := parseMerges(strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' }))
	f.check(mergesFile, err)
	if len(merges) == 0 {
		f.check(mergesFile, errors.New("it has no merges"))
	}
	s.Model.Merges = merges
	return s, vocabularyFile, "GPT2Tokenizer"
}

func (f *folder) missing() error {
	unread := []string{"tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "tiktoken.model", "tekken.json"}
	for _, name := range unread {
		if f.has(name) {
			const advice = "write a tokenizer.json with AutoTokenizer's save_pretrained in transformers"
			return fmt.Errorf("%s has %s, a format that is not supported; %s", f.path, name, advice)
		}
	}
	return fmt.Errorf("%s has %w: no %s, %s or %s", f.path, ErrMissing, specFile, wordPiecesFile, vocabularyFile)
}

// build makes the stages of a spec, which was read from the file source.
func (f *folder) build(source string, s *spec, from *settings, c class, listed []addedToken) *Tokenizer {
	if len(s.Model.Vocab.ids) == 0 {
		f.check(source, errors.New("it has no vocabulary"))
	}
	f.check(source, s.checkLimits())
	t := &Tokenizer{vocabulary: s.Model.Vocab, added: newAddedTokens(&s.Model.Vocab)}
	var errs [5]error
	t.normalize, errs[0] = newNormalizer(component{Type: "Sequence", Normalizers: []component{s.Normalizer}})
	t.preTokenize, errs[1] = newPreTokenizer(s.PreTokenizer)
	t.model, errs[2] = newModel(f.guard, &s.Model)
	t.postProcess, errs[3] = newPostProcessor(s.PostProcessor)
	t.decode, errs[4] = newDecoder(s.Decoder)
	f.check(source, cmp.Or(errs[:]...))

	if s.Padding.PadToken != "" {
		from.setDefault("pad_token", s.Padding.PadToken)
	}
	t.addTokens(s.AddedTokens, listed, from)
	t.indexAddedTokens(f.guard)
	t.applySettings(s, from, c)

	idFor := func(role string) int32 {
		id, ok := t.RoleID(role)
		if !ok {
			f.check(settingsFile, fmt.Errorf("the tokenizer needs a %s", role))
		}
		return id
	}
	idsIf := func(wanted bool, role string) []int32 {
		if wanted && t.named[role] != "" {
			return []int32{idFor(role)}
		}
		return nil
	}
	if c.postProcessor != nil {
		t.postProcess = c.postProcessor(idFor)
	} else if from.AddBOS || from.AddEOS {
		t.postProcess = surroundingLayouts(idsIf(from.AddBOS, "bos_token"), idsIf(from.AddEOS, "eos_token"), 1)
	}
	return t
}

// addTokens adds tokens in the order that transformers does, which decides their ids and whose flags win.
func (t *Tokenizer) addTokens(inSpec, listed []addedToken, from *settings) {
	for _, token := range inSpec {
		t.addToken(token)
	}
	for _, token := range listed {
		if old := t.added.byContent[token.Content]; old == nil || !old.sameFlags(&token) {
			token.Special = token.Special || from.hasRole(token.Content)
			t.addToken(token)
		}
	}
	for _, token := range from.specialTokens() {
		if from.resetsFlags {
			t.addToken(addedToken{Content: token.Content, Special: true})
		} else if t.added.byContent[token.Content] == nil {
			t.addToken(token)
		}
	}
}

func (t *Tokenizer) applySettings(s *spec, from *settings, c class) {
	t.named = map[string]string{}
	for role, token := range from.named {
		if token.Content != "" {
			t.named[role] = token.Content
		}
	}
	if from.MaxLength > 0 && from.MaxLength <= math.MaxInt32 { // Files write 1e30 for no limit.
		t.MaxLength = int(from.MaxLength)
	}
	t.PadsLeft = c.padsLeft
	if side := cmp.Or(from.PaddingSide, s.Padding.Direction); side != "" {
		t.PadsLeft = strings.EqualFold(side, "left")
	}
	t.truncateLeft = strings.EqualFold(cmp.Or(from.TruncationSide, s.Truncation.Direction), "left")
	t.splitSpecial = from.SplitSpecial
	t.chatTemplates = from.ChatTemplates
}
