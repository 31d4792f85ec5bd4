package tokenizer

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tlua/tlua/internal/limit"
)

const letters = `"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}`

// withStages returns the files of a tokenizer of a and b, with more fields in its tokenizer.json.
func withStages(stages string) map[string]string {
	return map[string]string{specFile: "{" + letters + ",\n" + stages + "}"}
}

func TestRefusalsNameTheCause(t *testing.T) {
	const shortCharacterMap = `"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAA"}`
	manyDecoders := `"decoder": {"decoders": [{}` + strings.Repeat(",{}", 200) + "]}"
	split := func(regex string) map[string]string {
		pattern := `"pattern": {"Regex": "` + regex + `"}`
		return withStages(`"pre_tokenizer": {"type": "Split", "behavior": "Isolated", ` + pattern + "}")
	}
	settings := func(text string) map[string]string {
		return map[string]string{specFile: "{" + letters + "}", settingsFile: text}
	}
	for want, files := range map[string]map[string]string{
		`tokenizer.json: the normalizer "Nmt" is not`: withStages(`"normalizer": {"type": "Nmt"}`),
		`the pre_tokenizer "UnicodeScripts" is not`: withStages(
			`"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "UnicodeScripts"}]}`),
		`the post_processor "New" is not`:     withStages(`"post_processor": {"type": "New"}`),
		`the decoder "CTC" is not`:            withStages(`"decoder": {"type": "CTC"}`),
		`the model "New" is not`:              withStages(`"model": {"type": "New"}`),
		"a dropout of 0.1":                    withStages(`"model": {"dropout": 0.1}`),
		`merge 1 needs the token "ba"`:        withStages(`"model": {"merges": [["b", "a"]]}`),
		`the token "c" has the id -1`:         withStages(`"model": {"vocab": {"c": -1}}`),
		"precompiled_charsmap is damaged":     withStages(shortCharacterMap),
		"it is not JSON at line 2":            withStages(`"decoder": `),
		`an unexpected number at "Decoder"`:   withStages(`"decoder": 1`),
		"&& in the regular expression":        split("[a&&b]"),
		"missing closing )":                   split("(a"),
		`the tokenizer_class "NewTokenizer"`:  settings(`{"tokenizer_class": "NewTokenizer"}`),
		"eos_token must have a token's text":  settings(`{"eos_token": {"content": 1}}`),
		`must be left or right, not "middle"`: settings(`{"padding_side": "middle"}`),
		"model has no tokenizer":              {"config.json": "{}"},
		"but not merges.txt":                  {vocabularyFile: `{"a": 0}`},
		"merges.txt: it has no merges":        {vocabularyFile: `{"a": 0}`, mergesFile: ""},
		"limit of 200 stages":                 withStages(manyDecoders),
		"has tokenizer.model, a format":       {"tokenizer.model": ""},
		"it has no vocabulary":                {specFile: "{}"},
		`lacks its unk_token "[UNK]"`:         {wordPiecesFile: "a\nb\n"},
		"byte 4 is 0xE9":                      {wordPiecesFile: "caf\xe9\n"},
		"run git lfs pull":                    {specFile: "version https://git-lfs.github.com/spec/v1\n"},
	} {
		if _, err := load(t, files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for form, resave := range map[string]func(string) string{
		"CRLF":        func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":         func(text string) string { return "\uFEFF" + text },
		"blank lines": func(text string) string { return text + "\n\n" },
		"no last EOL": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"UTF-16": func(text string) string {
			wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
			return wide
		},
	} {
		for _, name := range []string{"bert from vocab.txt", "gpt2 from vocab.json", "qwen2"} {
			t.Run(name+", "+form, func(t *testing.T) {
				r := recorded(t, name)
				files := maps.Clone(r.Files)
				for name, text := range files {
					files[name] = resave(text)
				}
				r.check(t, mustLoad(t, files))
			})
		}
	}
}

func TestConfigAsPythonWritesIt(t *testing.T) {
	r := recorded(t, "bert")
	files := maps.Clone(r.Files)
	files["config.json"] = `{"time_step_limit": [-Infinity, Infinity, NaN], "model_type": "bert"}`
	r.check(t, mustLoad(t, files))
}

func TestMergesWithTrailingSpaces(t *testing.T) {
	r := recorded(t, "gpt2 from vocab.json")
	files := maps.Clone(r.Files)
	files[mergesFile] = strings.ReplaceAll(files[mergesFile], "\n", "  \n") + "  "
	r.check(t, mustLoad(t, files))
}

func TestSavedTokenizersNeedNoConfig(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.Name, func(t *testing.T) {
			folder := t.TempDir()
			if err := mustLoad(t, r.Files).Save(filepath.Join(folder, "new")); err != nil {
				t.Fatal(err)
			}
			saved, err := Load(t.Context(), nil, os.DirFS(folder), "new")
			if err != nil {
				t.Fatal(err)
			}
			r.check(t, saved)
		})
	}
}

func TestSaveRefusesToMixTokenizers(t *testing.T) {
	folder := t.TempDir()
	for range 2 {
		if err := mustLoad(t, recorded(t, "gpt2").Files).Save(folder); err != nil {
			t.Fatal(err)
		}
	}
	err := mustLoad(t, recorded(t, "bert from vocab.txt").Files).Save(folder)
	if err == nil || !strings.Contains(err.Error(), "has the tokenizer.json of another tokenizer") {
		t.Errorf("got %v", err)
	}
}

// FuzzLoad looks for panics, with any tokenizer.json and its settings.
func FuzzLoad(f *testing.F) {
	for _, r := range recordings(f) {
		f.Add(r.Files[specFile], r.Files[settingsFile], r.Rows[5].Text)
	}
	f.Fuzz(func(t *testing.T, spec, settings, text string) {
		tok, err := load(t, map[string]string{specFile: spec, settingsFile: settings})
		if err != nil {
			return
		}
		encoding, err := tok.Encode(t.Context(), &budget{1 << 24}, text, EncodeOptions{Pair: &text, MaxLength: 50})
		if err != nil {
			return
		}
		if _, err := tok.Decode(t.Context(), &budget{1 << 24}, encoding.IDs, true); err != nil {
			if !errors.Is(err, limit.ErrMemory) && !errors.Is(err, limit.ErrExceeded) {
				t.Error(err)
			}
		}
	})
}
