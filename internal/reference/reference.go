// Package reference describes every name of tl once, for help, for the LuaLS annotations and for the
// page docs/ops.md. It reads the op table, the comments of stdlib, and builtins/, which declares
// the functions and classes that are written in Go.
package reference

//go:generate go run ./generate ../..

import (
	"embed"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/stdlib"
)

//go:embed builtins
var builtins embed.FS

// declarations joins the files of builtins, so that one may add methods to a class of an earlier one.
func declarations() string {
	files, _ := fs.Glob(builtins, "builtins/*.lua") // The pattern is valid.
	return strings.Join(list.Map(files, func(file string) string {
		source, _ := builtins.ReadFile(file) // It is embedded.
		return string(source)
	}), "\n")
}

type kind int

const (
	function kind = iota
	operation
	class
	alias
	// field is a member of tl that is assigned, not declared as a function.
	field
)

// entry describes one name, such as "tl.matmul", "Mesh" or "Mesh:size".
type entry struct {
	name string
	kind kind
	// comment holds the lines of its LuaLS comment, each without its "---".
	comment    []string
	parameters []string
	// usage lists the arguments for people, with "?" after those that may be left out.
	usage string
	// method marks an op that tensors also have as a method.
	method bool
}

// entries lists the ops, then the builtins, then stdlib.
var entries = sync.OnceValue(func() []entry {
	all := slices.Concat(operations(), parse(declarations(), "tl", "tl"))
	files, _ := fs.Glob(stdlib.Files, "*.lua") // The pattern is valid.
	for _, file := range files {
		source, _ := fs.ReadFile(stdlib.Files, file) // It is embedded.
		all = append(all, parse(string(source), returned(string(source)), "tl."+strings.TrimSuffix(file, ".lua"))...)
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
func Arguments() map[string][]string {
	arguments := map[string][]string{}
	for _, e := range entries() {
		arguments[e.name] = e.tagged("param")
	}
	return arguments
}

// ClassName returns what the annotations call a class that errors call, say, "dist-attr": "DistAttr".
func ClassName(name string) string {
	words := strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '-' })
	return strings.Join(list.Map(words, func(word string) string { return strings.ToUpper(word[:1]) + word[1:] }), "")
}

// owner returns the table or class that the entry is in, or "".
func (e entry) owner() string { return e.name[:max(strings.LastIndexAny(e.name, ".:"), 0)] }

// short returns the last part of the name.
func (e entry) short() string { return e.name[strings.LastIndexAny(e.name, ".:")+1:] }

func (e entry) callable() bool { return e.kind == function || e.kind == operation }

func (e entry) signature() string {
	if e.callable() {
		return e.name + "(" + e.usage + ")"
	}
	return e.name
}

func (e entry) prose() string {
	return strings.Join(list.Filter(e.comment, func(line string) bool { return !strings.HasPrefix(line, "@") }), " ")
}

// tagged returns what follows a tag such as "param" on each line that has it.
func (e entry) tagged(tag string) (rests []string) {
	for _, line := range e.comment {
		if rest, ok := strings.CutPrefix(line, "@"+tag+" "); ok {
			rests = append(rests, rest)
		}
	}
	return rests
}

// details lists the types of the arguments, fields and results, a line each.
func (e entry) details() []string {
	lines := list.Map(slices.Concat(e.tagged("param"), e.tagged("field")), func(line string) string { return strings.Replace(line, " ", ": ", 1) })
	for _, line := range e.tagged("return") {
		lines = append(lines, "returns "+line)
	}
	for _, line := range e.tagged("alias") {
		lines = append(lines, "is"+strings.TrimPrefix(line, e.name))
	}
	for _, line := range e.tagged("type") {
		lines = append(lines, "is "+line)
	}
	return lines
}

// members returns the entries directly inside a table or a class.
func members(owner string) []entry {
	return list.Filter(entries(), func(e entry) bool { return e.owner() == owner })
}

// tables lists tl and the tables inside it, each after the one that holds it.
func tables() (names []string) {
	for _, e := range entries() {
		for owner := e.owner(); strings.HasPrefix(owner, "tl."); owner = (entry{name: owner}).owner() {
			names = append(names, owner)
		}
	}
	slices.Sort(names)
	return append([]string{"tl"}, slices.Compact(names)...)
}
