package mlir

import (
	_ "embed"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// forms has each piece of syntax once. It parses, but means nothing.
//
//go:embed testdata/forms.mlir
var forms string

func TestPrettyFormsGiveGenericAttributes(t *testing.T) {
	m, err := Parse(t.Context(), "forms", forms)
	if err != nil {
		t.Fatal(err)
	}
	ops := m.Funcs[0].Body.Ops
	for _, test := range []struct {
		op   int
		name string
		want any
	}{
		{3, "strides", []any{2}},
		{4, "dot_dimension_numbers", Dict{
			{Name: "lhs_contracting_dimensions", Value: []any{0}},
			{Name: "rhs_contracting_dimensions", Value: []any{0}},
		}},
		{5, "padding", []any{[]any{1, 1}}},
		{8, "manual_axes", []any{"x"}},
		{9, "mantissa_bits", 2},
	} {
		diff := cmp.Diff(test.want, ops[test.op].Attrs.Get(test.name), cmp.AllowUnexported(Entry{}))
		if diff != "" {
			t.Errorf("%s of %s: %s", test.name, ops[test.op].Name, diff)
		}
	}
	got, want := ops[9].Location, Location{Name: "g", File: "m.py", Line: 1}
	if got != want || ops[9].Line != 21 {
		t.Errorf("the op on line %d is from %+v, want %+v", ops[9].Line, got, want)
	}
}

// parseOrLocate reports whether a text parses, and fails if its error has no place in it.
func parseOrLocate(t *testing.T, text string) bool {
	_, err := Parse(t.Context(), "text", text)
	located, ok := errors.AsType[*Error](err)
	isInText := ok && located.Line <= strings.Count(text, "\n")+1
	if err != nil && !isInText && !strings.Contains(err.Error(), "save the text of") {
		t.Fatalf("%q: %v", text, err)
	}
	return err == nil
}

func TestEveryCutIsLocated(t *testing.T) {
	for end := strings.Index(forms, "module") + 1; end <= strings.LastIndex(forms, "}"); end++ {
		if parseOrLocate(t, forms[:end]) {
			t.Errorf("the first %d bytes parse", end)
		}
		parseOrLocate(t, forms[:end]+forms[end+1:])
	}
}

func FuzzParse(f *testing.F) {
	f.Add(forms)
	f.Fuzz(func(t *testing.T, text string) { parseOrLocate(t, text) })
}
