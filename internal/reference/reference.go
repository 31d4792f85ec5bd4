// Package reference describes every name of tl once, for help, for the LuaLS annotations and for the
// page docs/ops.md. It reads the op table, the comments of stdlib, and builtins/, which declares
// the functions and classes that are written in Go.
package reference

//go:generate go run ./generate ../..

import (
	"cmp"
	"embed"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
	"github.com/tlua/tlua/stdlib"
)

//go:embed builtins
var builtins embed.FS

// declarations joins the files of builtins, so that one may add methods to a class of an earlier one.
func declarations() string {
	files, _ := fs.Glob(builtins, "builtins/*.lua") // The pattern is valid.
	return dtypeAlias() + strings.Join(list.Map(files, func(file string) string {
		source, _ := builtins.ReadFile(file) // It is embedded.
		return string(source)
	}), "\n")
}

// dtypeAlias declares the names in the table of dtypes.
func dtypeAlias() string {
	names := list.Map(tensor.DTypes(), func(d tensor.DType) string { return strconv.Quote(d.String()) })
	return "---@alias DType " + strings.Join(names, "|") + "\n\n"
}

// entries lists the ops, then the builtins, then stdlib.
var entries = sync.OnceValue(func() []entry {
	all := slices.Concat(operations(), parse(declarations(), "tl", "tl"))
	files, _ := fs.Glob(stdlib.Files, "*.lua") // The pattern is valid.
	for _, file := range files {
		source, _ := fs.ReadFile(stdlib.Files, file) // It is embedded.
		module := "tl." + strings.TrimSuffix(file, ".lua")
		all = append(all, parse(string(source), returned(string(source)), module)...)
	}
	return all
})

// Names lists all that is described, the ops that are methods also as "Tensor:NAME", and the fields of
// a class as "CLASS.NAME".
func Names() (names []string) {
	for _, e := range entries() {
		names = append(names, e.name)
		if e.method {
			names = append(names, "Tensor:"+e.short())
		}
		for _, line := range e.tagged("field") {
			names = append(names, e.name+"."+strings.TrimSuffix(strings.Fields(line)[0], "?"))
		}
	}
	return names
}

// Arguments gives the lines that describe each function's arguments, such as "options? { eps: number? }".
// Where the type is the name of a plain table, its keys are written out in the same way.
func Arguments() map[string][]string {
	plainTables := map[string]string{}
	for _, e := range entries() {
		if e.kind == class && len(members(e.name)) == 0 {
			plainTables[e.name] = e.tableType()
		}
	}
	arguments := map[string][]string{}
	for _, e := range entries() {
		arguments[e.name] = list.Map(e.tagged("param"), func(line string) string {
			name, typeName, _ := strings.Cut(line, " ")
			return name + " " + cmp.Or(plainTables[typeName], typeName)
		})
	}
	return arguments
}

// ClassName returns what the annotations call a class that errors call, say, "dist-attr": "DistAttr".
func ClassName(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '-' })
	capitalised := func(word string) string { return strings.ToUpper(word[:1]) + word[1:] }
	return strings.Join(list.Map(words, capitalised), "")
}

// members returns the entries directly inside a table or a class.
func members(owner string) []entry {
	return list.Filter(entries(), func(e entry) bool { return e.owner() == owner })
}

// tables lists tl and the tables inside it, each after the one that holds it.
func tables() (names []string) {
	for _, e := range entries() {
		for owner := e.owner(); strings.HasPrefix(owner, "tl."); owner = ownerOf(owner) {
			names = append(names, owner)
		}
	}
	slices.Sort(names)
	return append([]string{"tl"}, slices.Compact(names)...)
}
