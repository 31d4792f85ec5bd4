package tokenizer

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tlua/tlua/internal/jinja"
	"github.com/tlua/tlua/internal/limit"
)

type budget struct{ left int }

func (b *budget) Release(bytes int) { b.left += bytes }

func (b *budget) Reserve(bytes int) error {
	if bytes > b.left {
		return limit.ErrMemory
	}
	b.left -= bytes
	return nil
}

// countingContext counts how often it is asked whether it is done, which a guard does once for so much work.
type countingContext struct {
	context.Context
	checks int
}

func (c *countingContext) Err() error {
	c.checks++
	return c.Context.Err()
}

var oneOfEachModel = []string{"gpt-oss", "llama 2", "bert", "xlm-roberta"}

func TestWorkIsLinearInTheText(t *testing.T) {
	for _, name := range oneOfEachModel {
		tok := mustLoad(t, recorded(t, name).Files)
		for _, unit := range []string{"the", " ", "東", "\u0301", "<right"} {
			work := func(bytes int) int {
				ctx := &countingContext{Context: t.Context()}
				if _, err := tok.Encode(ctx, nil, strings.Repeat(unit, bytes/len(unit)), EncodeOptions{}); err != nil {
					t.Fatal(err)
				}
				return ctx.checks
			}
			if small, large := work(50_000), work(200_000); small == 0 || large > 5*(small+1) {
				t.Errorf("%s, %q: four times the text took %d units of work, after %d", name, unit, large, small)
			}
		}
	}
}

func TestEncodingKeepsToItsLimits(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	text := strings.Repeat("the", 100_000)
	for _, name := range oneOfEachModel {
		tok := mustLoad(t, recorded(t, name).Files)
		if _, err := tok.Encode(cancelled, nil, text, EncodeOptions{}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s, cancelled: %v", name, err)
		}
		megabyte := &budget{1 << 20}
		if _, err := tok.Encode(t.Context(), megabyte, text, EncodeOptions{}); !errors.Is(err, limit.ErrMemory) {
			t.Errorf("%s, with little memory: %v", name, err)
		}
		fewSteps := limit.NewSteps(1000, 0).In(t.Context())
		if _, err := tok.Encode(fewSteps, nil, text, EncodeOptions{}); !errors.Is(err, limit.ErrExceeded) {
			t.Errorf("%s, with few steps: %v", name, err)
		}
	}
}

func TestStagesThatMultiplyTheTextAreLimited(t *testing.T) {
	const quadruple = `{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}`
	for stages, stage := range map[string]string{
		`"normalizer": {"type": "Sequence", "normalizers"`:      quadruple,
		`"pre_tokenizer": {"type": "Sequence", "pretokenizers"`: `{"type": "ByteLevel", "use_regex": false}`,
	} {
		tok := mustLoad(t, withStages(stages+": ["+strings.Repeat(stage+",", 30)+stage+"]}"))
		_, err := tok.Encode(t.Context(), &budget{1 << 22}, "aé", EncodeOptions{})
		if !errors.Is(err, limit.ErrMemory) {
			t.Errorf("%s: %v", stage, err)
		}
	}
}

func TestStreamHoldsBackOnlyBrokenCharacters(t *testing.T) {
	tok := mustLoad(t, recorded(t, "llama 2").Files)
	stream := tok.NewStream(false)
	var got []string
	for _, token := range []string{"<s>", "▁", "<0xC3>", "<0xA9>", "▁", "<0xFF>", "a", "<0xE6>", "<0x9D>"} {
		id, _ := tok.ID(token)
		piece, err := stream.Add(t.Context(), nil, id)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, piece)
	}
	want := []string{"", "", "", "é", " ", "\uFFFD", "a", "", "", "\uFFFD"}
	got = append(got, stream.Finish())
	if !slices.Equal(got, want) {
		t.Errorf("got %+q, want %+q", got, want)
	}
}

// The answers are those of BertNormalizer and BertPreTokenizer in tokenizers 0.23.
func TestCharactersHaveTheirOldCategories(t *testing.T) {
	const newAccent, newPunctuation = '\u07FD', '\u2E43'
	if isNonspacingMark(newAccent) || isNonspacingMark('\uA9BD') || !isNonspacingMark('\u1734') {
		t.Error("an accent is not as in Unicode 8")
	}
	if isPunctuation(newPunctuation) || !isPunctuation('\u166D') {
		t.Error("punctuation is not as in Unicode 8")
	}
}

// Such a model's class would make nonsense of its vocabulary, so here the ids are not those of transformers.
func TestByteLevelFileOutranksTheLlamaClass(t *testing.T) {
	r := recorded(t, "deepseek")
	r.check(t, mustLoad(t, map[string]string{specFile: r.Files[specFile], settingsFile: r.Files[settingsFile]}))
}

func TestWhichChatTemplateIsUsed(t *testing.T) {
	const listed = `{"eos_token": "b", "chat_template": [
		{"name": "default", "template": "{{ eos_token }} {{ strftime_now('%-d %b %Y') }}"},
		{"name": "tool_use", "template": "{{ tools | length }} tool"}]}`
	files := map[string]string{specFile: "{" + letters + "}", settingsFile: listed}
	expect := func(chat Chat, want string) {
		t.Helper()
		chat.Now = time.Date(2026, 3, 5, 0, 0, 0, 0, time.UTC)
		if got, err := mustLoad(t, files).Render(t.Context(), nil, chat); got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
	expect(Chat{}, "b 5 Mar 2026")
	expect(Chat{Tools: []any{&jinja.Dict{}}}, "1 tool")
	expect(Chat{Template: "{{ tools }}"}, "None")
	files[templateFile] = "a file wins\r\n"
	expect(Chat{Tools: []any{}}, "a file wins")
}

// FuzzRoundTrip checks that byte-level BPE loses nothing, and that the other models do not panic.
func FuzzRoundTrip(f *testing.F) {
	var tokenizers []*Tokenizer
	for _, name := range oneOfEachModel {
		tokenizers = append(tokenizers, mustLoad(f, recorded(f, name).Files))
	}
	for _, row := range recorded(f, "gpt2").Rows {
		f.Add(row.Text)
	}
	f.Add("caf\xe9")
	f.Fuzz(func(t *testing.T, text string) {
		for i, tok := range tokenizers {
			encoding, err := tok.Encode(t.Context(), nil, text, EncodeOptions{})
			if (err == nil) != utf8.ValidString(text) {
				t.Fatalf("%q gives the error %v", text, err)
			}
			swallowsSpace := strings.Contains(text, "<left>") || strings.Contains(text, "<right>")
			back := streamed(t, tok, encoding.IDs, true)
			if i == 0 && err == nil && !swallowsSpace && back != text {
				t.Errorf("%q comes back as %q", text, back)
			}
		}
	})
}

var modelFolder = flag.String("model", "", "the folder of a model to benchmark, in place of the small recorded ones")

// BenchmarkEncode encodes a megabyte of this project's manual, as it is and as one word.
func BenchmarkEncode(b *testing.B) {
	page, err := os.ReadFile("../../docs/guide.md")
	if err != nil {
		b.Fatal(err)
	}
	prose := strings.Repeat(string(page), 1+1e6/len(page))
	oneWord := strings.Map(func(r rune) rune { return 'a' + r%26 }, prose)
	run := func(name string, tok *Tokenizer) {
		for kind, text := range map[string]string{"prose": prose, "one word": oneWord} {
			b.Run(name+"/"+kind, func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					mustEncode(b, tok, text, EncodeOptions{})
				}
			})
		}
	}
	if *modelFolder == "" {
		for _, name := range oneOfEachModel {
			run(name, mustLoad(b, recorded(b, name).Files))
		}
		return
	}
	tok, err := Load(b.Context(), nil, os.DirFS(*modelFolder), ".")
	if err != nil {
		b.Fatal(err)
	}
	run(filepath.Base(*modelFolder), tok)
}
