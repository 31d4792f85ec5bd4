package bindings

import (
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/stdlib"
)

// printedBy runs a chunk in a new state, and returns its module and what it printed.
func printedBy(t *testing.T, source string) (*Module, string) {
	t.Helper()
	var output strings.Builder
	vm := luavm.New(luavm.Options{Stdout: &output})
	t.Cleanup(vm.Close)
	m, err := Open(vm.State(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	chunk, err := luavm.Load(vm.State(), "help.lua", source)
	if err == nil {
		_, err = vm.Call(t.Context(), chunk)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m, output.String()
}

func TestEveryNameIsAnnotated(t *testing.T) {
	var source strings.Builder
	modules, _ := fs.Glob(stdlib.Files, "*.lua")
	for _, file := range modules {
		source.WriteString("require 'tl." + strings.TrimSuffix(file, ".lua") + "'\n")
	}
	m, _ := printedBy(t, source.String())
	var real, classes []string
	for _, n := range m.names() {
		if n.value.Type() != lua.LTTable || reference.Describe(n.name) == "" {
			real = append(real, n.name)
		}
	}
	for _, meta := range m.classes {
		classes = append(classes, reference.ClassName(meta.RawGetString("__name").String()))
	}
	for _, key := range stringKeys(m.tableOf(reflect.ValueOf(report.Prediction{}))) {
		real = append(real, "Report."+key)
	}
	described := reference.Names()
	for _, name := range slices.Concat(real, classes) {
		if !slices.Contains(described, name) {
			t.Errorf("%s has no annotation: put a LuaLS comment on it in stdlib, "+
				"or declare it in internal/reference/builtins", name)
		}
	}
	for _, name := range described {
		class, _, isMethod := strings.Cut(name, ":")
		isMember := strings.HasPrefix(name, "tl.") || strings.HasPrefix(name, "Report.")
		checkable := isMember || isMethod && slices.Contains(classes, class)
		isNamed := slices.ContainsFunc(m.names(), func(n named) bool { return n.name == name })
		if checkable && !isNamed && !slices.Contains(real, name) {
			t.Errorf("%s is annotated, but does not exist", name)
		}
	}
}

func TestHelpKnowsValues(t *testing.T) {
	for topic, want := range map[string]string{
		`tl.ones{1}.sum`:          "tl.sum(x, axis?, {keepdims})\nx:sum(axis?, {keepdims})\n  The sum over",
		`tl.ones{1}.item`:         "Tensor:item()\n",
		`tl.mesh("x=2"):spec("")`: "DistAttr\n  How a tensor is laid out",
		`tl.nn.init.he`:           "tl.nn.init.he(shape, options)\n  Normal with variance 2 / inputs",
		`tl.flags`:                "tl.flags(flags, words?)\n",
		`tl.json`:                 "tl.json.decode(text) ",
		`tl`:                      "Ops:\n  abs add ",
		`"mesh"`:                  "tl.mesh(description)\n",
		`"cholesky"`:              "tl.linalg.cholesky(a)\n",
		`"tl.linalg.qr"`:          "tl.linalg.qr(a)\n",
		`"files"`:                 "# Files: ",
		`function(a, ...) end`:    "function(a, ...), defined at help.lua:1\n",
		`{}`:                      "There is no help on a table ",
	} {
		if _, got := printedBy(t, "tl.help("+topic+")"); !strings.HasPrefix(got, want) {
			t.Errorf("help(%s) is %.200q, want %q first", topic, got, want)
		}
	}
}
