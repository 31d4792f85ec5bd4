package jinja

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/limit"
)

var casesPath = flag.String("cases", "testdata/cases.txt", "a file that testdata/record.py filled in")

type recordedCase struct{ template, want string }

func recordedCases(t testing.TB) (variables map[string]any, cases []recordedCase) {
	text, err := os.ReadFile(*casesPath)
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	decoder := json.NewDecoder(strings.NewReader(lines[0]))
	decoder.UseNumber()
	variables = map[string]any{}
	for name, value := range decodeInOrder(decoder).(*Dict).values {
		variables[name.(string)] = value
	}
	for pair := range slices.Chunk(lines[1:], 2) {
		cases = append(cases, recordedCase{strings.ReplaceAll(pair[0][2:], "⏎", "\n"), pair[1]})
	}
	return variables, cases
}

func decodeInOrder(decoder *json.Decoder) any {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case json.Number:
		if n, err := strconv.Atoi(string(token)); err == nil {
			return n
		}
		x, _ := token.Float64()
		return x
	case json.Delim:
		items := []any{}
		for decoder.More() {
			items = append(items, decodeInOrder(decoder))
		}
		_, _ = decoder.Token()
		if token == '[' {
			return items
		}
		dict := &Dict{}
		for pair := range slices.Chunk(items, 2) {
			dict.Set(pair[0], pair[1])
		}
		return dict
	default:
		return token
	}
}

func TestRecorded(t *testing.T) {
	variables, cases := recordedCases(t)
	for _, c := range cases {
		got, err := Render(t.Context(), nil, c.template, variables)
		var want string
		shouldFail := json.Unmarshal([]byte(c.want), &want) != nil
		if got != want || shouldFail != (err != nil) {
			t.Errorf("%.200q\n got %q, %v\nwant %s", c.template, got, err, c.want)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for template, want := range map[string]string{
		"a\n{{ message.role }}":                   "line 2: cannot look into message, which is undefined",
		"\n\n{% include 'other' %}":               "line 3: {% include %} is not allowed: a template reads no files",
		"{{ 1 | wordwrap }}":                      `line 1: the filter "wordwrap" is not supported`,
		"{% call f() %}{% endcall %}":             "line 1: the tag {% call %} is out of place or not supported",
		"{% for x in [1] %}\n{{ x }}":             "line 2: the template ends without {% endfor %}",
		"{% if true %}\n{{ 'a' + 1 }}{% endif %}": "line 2: cannot apply + to a string and a number",
	} {
		if _, err := Render(t.Context(), nil, template, nil); err == nil || err.Error() != want {
			t.Errorf("%q gives %v, want %s", template, err, want)
		}
	}
}

// endless would run for years.
const endless = "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% for c in r if false %}" +
	"{% endfor %}{% endfor %}{% endfor %}"

func TestStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stop := Function(func(string) (string, error) {
		cancel()
		return "", nil
	})
	_, err := Render(ctx, nil, "{{ stop() }}"+endless, map[string]any{"stop": stop})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLimits(t *testing.T) {
	const nest = "{% set n = namespace(a=[]) %}{% for i in range(5000) %}{% set n.a = [n.a] %}{% endfor %}"
	const share = "{% set n = namespace(a=[]) %}{% for i in range(99) %}{% set n.a = [n.a, n.a] %}{% endfor %}"
	for template, want := range map[string]string{
		endless:                    "steps",
		share + "{{ n.a == n.a }}": "steps",
		share + "{{ n.a }}":        "steps",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "deep",
		"{{" + strings.Repeat("(", 5000) + "}}":           "deep",
		"{{ 1" + strings.Repeat("+1", 5000) + "}}":        "deep",
		strings.Repeat("{% if 1 %}", 5000):                "deep",
		nest + "{{ n.a | tojson }}":                       "deep",
		"{{ 'ab' * 2 ** 50 }}":                            "bytes",
		"{{ [1] * 2 ** 50 }}":                             "bytes",
		"{{ ('a' * 99999).replace('', 'b' * 99999) }}":    "bytes",
		strings.Repeat(" ", maxSourceBytes+1):             "bytes",
	} {
		ctx := limit.NewSteps(1_000_000, 0).In(t.Context())
		_, err := Render(ctx, nil, template, nil)
		if !errors.Is(err, limit.ErrExceeded) || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%.60q gives %v, want a limit on %s", template, err, want)
		}
	}
}

// FuzzRender looks for panics.
func FuzzRender(f *testing.F) {
	variables, cases := recordedCases(f)
	for _, c := range cases {
		f.Add(c.template)
	}
	f.Fuzz(func(t *testing.T, template string) {
		text, err := Render(limit.NewSteps(100_000, 0).In(t.Context()), nil, template, variables)
		if err != nil && text != "" {
			t.Errorf("got both %q and %v", text, err)
		}
	})
}
