package bindings

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/stdlib"
)

// objects makes one of each kind of object that stdlib returns, under the name of its class.
const objects = `
local mesh = tl.mesh("pp=1")
tl.objects = {
  Plan = tl.parallel.plan(mesh, {}),
  Pipeline = tl.pipeline.new { mesh = mesh, stages = { print } },
  Optimiser = tl.optim.sgd { lr = 1 },
  ProgressBar = tl.progress(1),
  Model = tl.models.new("gpt2", { abstract = true }),
}
tl.objects.Model.tokenizer = {}
tl.test.case("checks", function(t) tl.objects.Checks = t end)
`

var tooMany = regexp.MustCompile(`too many arguments|got 13 arguments`)

func TestEveryFunctionRefusesAnArgumentTooMany(t *testing.T) {
	source := objects
	modules, _ := fs.Glob(stdlib.Files, "*.lua")
	for _, file := range modules {
		source += "require 'tl." + strings.TrimSuffix(file, ".lua") + "'\n"
	}
	m, _ := printedBy(t, source)
	L := m.thread
	functions := map[string]lua.LValue{}
	for _, n := range m.names() {
		functions[n.name] = n.value
	}

	tried := 0
	for _, name := range reference.Names() {
		var receiver lua.LValue
		f := functions[name]
		class, member, _ := strings.Cut(strings.Replace(name, ":", ".", 1), ".")
		isMethod := strings.Contains(name, ":")
		if object := functions["tl.objects."+class]; object != nil && member != "" {
			f, receiver = L.GetField(object, member), object
		}
		signature, _, _ := strings.Cut(reference.Describe(name), "\n")
		if f == nil && isMethod {
			t.Errorf("no object has the method %s; add one", name)
		}
		if f == nil || f.Type() != lua.LTFunction || strings.Contains(signature, "...") {
			continue
		}
		args := slices.Repeat([]lua.LValue{lua.LNumber(1)}, 13) // The count is checked before the values.
		if receiver != nil && class != "Model" {
			args[0] = receiver
		}
		err := L.CallByParam(lua.P{Fn: f, Protect: true}, args...)
		if err == nil || !tooMany.MatchString(err.Error()) {
			t.Errorf("%s with 13 arguments: got %v, want an error that says so", name, err)
		}
		tried++
	}
	if tried < 300 {
		t.Errorf("only %d functions were found", tried)
	}
}
