package csvfile_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tlua/tlua/internal/csvfile"
)

type row struct {
	name string
	size float64
}

func read(text string) (rows []row, err error) {
	isHeader := func(cells []string) bool { return len(cells) > 1 && cells[0] == "name" }
	r, err := csvfile.NewReader(strings.NewReader(text), isHeader)
	if err != nil {
		return nil, err
	}
	for err = r.Next(); err == nil; err = r.Next() {
		size, isNumber := r.Number(1)
		if !isNumber {
			size = -1
		}
		rows = append(rows, row{r.Cell(0), size})
	}
	if errors.Is(err, io.EOF) {
		return rows, nil
	}
	return nil, err
}

func savedForms() map[string]string {
	const clean = "name,size\né,1.5\nb,2\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	return map[string]string{
		"clean":           clean,
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons":      "name;size\né;1,5\nb;2",
		"tabs":            "name\tsize\né\t1.5\nb\t2\n",
		"bars":            "name|size\né|1.5\nb|2\n",
		"title":           "Sizes, by \"name\n\n" + clean,
		"empty rows":      "name,size\n,\né,1.5\n\n  \nb,2\n,,\n",
		"spaces":          " name , size\n é , 1.5 \nb,\t2\n",
		"quotes":          "\"name\",\"size\"\n\"é\",\"1.5\"\n\"b\", \"2\"\n",
		"last separator":  "name,size\né,1.5,\nb,2,\n",
	}
}

func TestSavedFormsReadAlike(t *testing.T) {
	for name, text := range savedForms() {
		if got, err := read(text); err != nil || !slices.Equal(got, []row{{"é", 1.5}, {"b", 2}}) {
			t.Errorf("%s gives %v, %v", name, got, err)
		}
	}
}

func TestOnlyFiniteNumbersAreNumbers(t *testing.T) {
	got, err := read("name,size\na,NaN\nb,inf\nc\nd,\"1,5\"\ne,1e3\n")
	if want := []row{{"a", -1}, {"b", -1}, {"c", -1}, {"d", -1}, {"e", 1000}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"title\nname,size\na,1\nb,1,5\n": "line 4 has 3 cells, and the header 2",
		"title\nname,size\n\"a,1\n":      "line 3: ",
		"a,1\nb,2\n":                     csvfile.ErrNoHeader.Error(),
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, text := range savedForms() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if rows, _ := read(text); len(rows) > len(text) {
			t.Errorf("%d bytes give %d rows", len(text), len(rows))
		}
	})
}
