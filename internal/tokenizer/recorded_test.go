package tokenizer

import (
	"compress/gzip"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"unicode/utf8"
)

var casesPath = flag.String("cases", "testdata/cases.json.gz", "a file that testdata/record.py wrote")

// recording is a tokenizer's files, with what transformers made of some texts.
type recording struct {
	Name     string
	Files    map[string]string
	PadsLeft bool
	Roles    map[string]int32
	Rows     []recordedRow
}

type recordedRow struct {
	Text, Decoded string
	// Bare is the first or last five ids, without special tokens around them.
	IDs, Bare []int32
	// Shuffled is the ids in another order, which breaks characters. Its text has the special tokens.
	Shuffled     []int32
	ShuffledText string
	// Paired is the text and Pair, truncated to MaxLength.
	Pair      string
	MaxLength int
	Paired    Encoding
}

var readRecordings = sync.OnceValues(func() (all []recording, _ error) {
	file, err := os.Open(*casesPath)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	err = json.NewDecoder(unzipped).Decode(&all)
	return all, err
})

func recordings(t testing.TB) []recording {
	all, err := readRecordings()
	if err != nil || len(all) == 0 {
		t.Fatal("no recordings:", err)
	}
	return all
}

func recorded(t testing.TB, name string) recording {
	all := recordings(t)
	return all[slices.IndexFunc(all, func(r recording) bool { return r.Name == name })]
}

func load(t testing.TB, files map[string]string) (*Tokenizer, error) {
	folder := fstest.MapFS{}
	for name, text := range files {
		folder["model/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	return Load(t.Context(), nil, folder, "model")
}

func mustLoad(t testing.TB, files map[string]string) *Tokenizer {
	t.Helper()
	tok, err := load(t, files)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func mustEncode(t testing.TB, tok *Tokenizer, text string, options EncodeOptions) Encoding {
	t.Helper()
	encoding, err := tok.Encode(t.Context(), nil, text, options)
	if err != nil {
		t.Fatal(err)
	}
	return encoding
}

func TestRecorded(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.Name, func(t *testing.T) { r.check(t, mustLoad(t, r.Files)) })
	}
}

func (r recording) check(t *testing.T, tok *Tokenizer) {
	t.Helper()
	if tok.PadsLeft != r.PadsLeft {
		t.Errorf("PadsLeft is %v", tok.PadsLeft)
	}
	for role, want := range r.Roles {
		if got, ok := tok.RoleID(role); !ok || got != want {
			t.Errorf("%s is %d, want %d", role, got, want)
		}
	}
	for _, row := range r.Rows {
		row.checkEncoding(t, tok)
		row.checkDecoding(t, tok)
	}
}

func (row recordedRow) checkEncoding(t *testing.T, tok *Tokenizer) {
	expect := func(what string, got, want []int32) {
		if !slices.Equal(got, want) {
			t.Errorf("%s of %+q:\n got %v\nwant %v", what, row.Text, got, want)
		}
	}
	expect("ids", mustEncode(t, tok, row.Text, EncodeOptions{}).IDs, row.IDs)
	expect("bare ids", mustEncode(t, tok, row.Text, EncodeOptions{Bare: true, MaxLength: 5}).IDs, row.Bare)
	paired := mustEncode(t, tok, row.Text, EncodeOptions{Pair: &row.Pair, MaxLength: row.MaxLength})
	expect("paired ids", paired.IDs, row.Paired.IDs)
	expect("paired types", paired.Types, row.Paired.Types)
}

func (row recordedRow) checkDecoding(t *testing.T, tok *Tokenizer) {
	expect := func(ids []int32, special bool, want string) {
		got, err := tok.Decode(t.Context(), nil, ids, special)
		if err != nil || got != want {
			t.Errorf("text of %v:\n got %+q, %v\nwant %+q", ids, got, err, want)
		}
		_, hasByteTokens := tok.ID("<0x80>")
		mayDiffer := hasByteTokens && strings.Contains(want, "\uFFFD") // See Stream.
		if got := streamed(t, tok, ids, special); got != want && !mayDiffer {
			t.Errorf("stream of %v:\n got %+q\nwant %+q", ids, got, want)
		}
	}
	expect(row.IDs, false, row.Decoded)
	expect(row.Shuffled, true, row.ShuffledText)
}

func streamed(t *testing.T, tok *Tokenizer, ids []int32, special bool) string {
	var text strings.Builder
	stream := tok.NewStream(special)
	for _, id := range ids {
		piece, err := stream.Add(t.Context(), nil, id)
		if err != nil || !utf8.ValidString(piece) {
			t.Fatalf("the stream gave %+q, %v", piece, err)
		}
		text.WriteString(piece)
	}
	return text.String() + stream.Finish()
}
