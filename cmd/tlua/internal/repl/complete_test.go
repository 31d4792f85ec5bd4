package repl

import (
	"strings"
	"testing"

	"github.com/tlua/tlua/cmd/tlua/internal/session"
	"github.com/tlua/tlua/internal/list"
)

func TestComplete(t *testing.T) {
	s, err := session.Open(session.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	r := &repl{Session: s, locals: scope{}}
	chunk, err := r.locals.compile(s.VM.State(), entry{text: `
		local params = { blocks = { { query = tl.ones { 2 }, ["no name"] = 1 } } }
		report = tl.simulate(tl.neg, tl.ones { 2 })
		object = setmetatable({ size = 1 }, { __index = { shrink = print } })
		trap = setmetatable({}, { __index = function() error("completion ran code") end })
		text = "a"`})
	if err != nil {
		t.Fatal(err)
	}
	if err := r.evaluate(t.Context(), chunk); err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]string{
		"x = para":                       "ms",
		"x = 'é' ..para":                 "ms",
		"params.blocks[1].":              "query",
		"params.blocks[1].query:log_":    "sigmoid,softmax",
		"f(params.blocks[1].query:dist_": "attr",
		"tl.ones{2}:cum":                 "prod,sum",
		"tl.opt":                         "im",
		"tl.optim.ad":                    "amw",
		"report.step":                    "_seconds",
		"report:s":                       "ave",
		"object.s":                       "hrink,ize",
		"object:s":                       "hrink",
		"text:up":                        "per",
		"whi":                            "le",
		// Nothing matches, so the tab stays a separator.
		"": " ", "local": " ", "do": " ", "x = ": " ", "tl.nothing.x": " ", "trap.a.b": " ", "1.": " ",
	} {
		suffixes, _ := completer{s.VM.State(), r.locals}.Do([]rune(line+" ignored"), len([]rune(line)))
		if got := strings.Join(list.Map(suffixes, func(s []rune) string { return string(s) }), ","); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}
