package reference

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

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

// owner returns the table or class that the entry is in, or "".
func (e entry) owner() string { return ownerOf(e.name) }

// ownerOf gives "tl.nn" for "tl.nn.linear", and "Mesh" for "Mesh:size".
func ownerOf(name string) string { return name[:max(strings.LastIndexAny(name, ".:"), 0)] }

// short returns the last part of the name.
func (e entry) short() string { return lastPart(e.name) }

func lastPart(name string) string { return name[strings.LastIndexAny(name, ".:")+1:] }

func (e entry) isOp() bool { return e.kind == operation }

func (e entry) isType() bool { return e.kind == class || e.kind == alias }

func (e entry) callable() bool { return e.kind == function || e.kind == operation }

func (e entry) signature() string {
	if e.callable() {
		return e.name + "(" + e.usage + ")"
	}
	return e.name
}

func (e entry) prose() string {
	isProse := func(line string) bool { return !strings.HasPrefix(line, "@") }
	return strings.Join(list.Filter(e.comment, isProse), " ")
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
	var lines []string
	for _, line := range slices.Concat(e.tagged("param"), e.tagged("field")) {
		lines = append(lines, strings.Replace(line, " ", ": ", 1))
	}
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

// tableType writes the fields of a class as a type, such as "{ chip: string, devices?: integer }".
func (e entry) tableType() string {
	fields := list.Map(e.tagged("field"), func(line string) string {
		return strings.Join(strings.Fields(line)[:2], ": ")
	})
	return "{ " + strings.Join(fields, ", ") + " }"
}
