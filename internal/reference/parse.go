package reference

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// The statements that a comment may describe. Only those that start a line count.
var (
	functionLine = regexp.MustCompile(`^(?:local )?function (\w+)([\w.:]*)\(([^)]*)\)`)
	fieldLine    = regexp.MustCompile(`^(\w+)(\.[\w.]+) = `)
	localLine    = regexp.MustCompile(`^local (\w+) = `)
	returnLine   = regexp.MustCompile(`(?m)^return (\w+)`)
)

// returned is the name of the local that a module returns.
func returned(source string) string {
	if match := returnLine.FindStringSubmatch(source); match != nil {
		return match[1]
	}
	return ""
}

// parse returns the commented classes and aliases of a Lua file, and what it puts in its classes and in
// the local that scripts know by a public name. With the local "m" and the name "tl.nn", a commented
// `function m.linear(x)` gives the entry tl.nn.linear.
func parse(source, local, public string) []entry {
	p := parser{public: map[string]string{local: public}}
	var comment []string
	for line := range strings.Lines(source + "\n\n") {
		line = strings.TrimRight(line, "\r\n")
		if text, ok := strings.CutPrefix(line, "---"); ok {
			comment = append(comment, text)
		} else if len(comment) > 0 {
			p.add(entry{comment: comment}, line)
			comment = nil
		}
	}
	return p.entries
}

type parser struct {
	entries []entry
	// public maps the file's locals to the table of tl or the class that each stands for.
	public map[string]string
}

// add takes a comment and the statement below it.
func (p *parser) add(e entry, statement string) {
	classes, aliases := e.tagged("class"), e.tagged("alias")
	assignment := fieldLine.FindStringSubmatch(statement)
	declaration := functionLine.FindStringSubmatch(statement)
	switch {
	case len(classes) > 0:
		e.kind, e.name = class, strings.TrimSuffix(strings.Fields(classes[0])[0], ":")
		if local := localLine.FindStringSubmatch(statement); local != nil && p.public[local[1]] == "" {
			p.public[local[1]] = e.name
		}
	case len(aliases) > 0:
		e.kind, e.name = alias, strings.Fields(aliases[0])[0]
	case assignment != nil && p.public[assignment[1]] != "":
		local, path := assignment[1], assignment[2]
		e.kind, e.name = field, p.public[local]+path
	case declaration != nil && p.public[declaration[1]] != "":
		local, path, parameters := declaration[1], declaration[2], declaration[3]
		e.declare(p.public[local], path, words(parameters))
	default:
		return
	}
	p.entries = append(p.entries, e)
}

// declare makes the entry a function. In a class, one whose first parameter is self or _ is a method.
func (e *entry) declare(owner, path string, parameters []string) {
	inClass := !strings.HasPrefix(owner, "tl") && strings.HasPrefix(path, ".")
	takesSelf := len(parameters) > 0 && (parameters[0] == "self" || parameters[0] == "_")
	if inClass && takesSelf {
		path, parameters = ":"+path[1:], parameters[1:]
	}
	e.name, e.parameters = owner+path, parameters
	e.usage = strings.Join(list.Map(parameters, func(name string) string {
		marksOptional := func(line string) bool { return strings.HasPrefix(line, name+"? ") }
		if slices.ContainsFunc(e.tagged("param"), marksOptional) {
			return name + "?"
		}
		return name
	}), ", ")
}

// words splits a list with commas.
func words(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }
