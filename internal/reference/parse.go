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
// the local that scripts know by a public name.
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
	if classes := e.tagged("class"); len(classes) > 0 {
		e.kind, e.name = class, strings.TrimSuffix(strings.Fields(classes[0])[0], ":")
		if match := localLine.FindStringSubmatch(statement); match != nil && p.public[match[1]] == "" {
			p.public[match[1]] = e.name
		}
	} else if aliases := e.tagged("alias"); len(aliases) > 0 {
		e.kind, e.name = alias, strings.Fields(aliases[0])[0]
	} else if match := fieldLine.FindStringSubmatch(statement); match != nil && p.public[match[1]] != "" {
		e.kind, e.name = field, p.public[match[1]]+match[2]
	} else if match := functionLine.FindStringSubmatch(statement); match != nil && p.public[match[1]] != "" {
		e.declare(p.public[match[1]], match[2], words(match[3]))
	} else {
		return
	}
	p.entries = append(p.entries, e)
}

// declare makes the entry a function. In a class, one whose first parameter is self or _ is a method.
func (e *entry) declare(owner, path string, parameters []string) {
	inClass := !strings.HasPrefix(owner, "tl") && strings.HasPrefix(path, ".")
	if inClass && len(parameters) > 0 && (parameters[0] == "self" || parameters[0] == "_") {
		path, parameters = ":"+path[1:], parameters[1:]
	}
	e.name, e.parameters = owner+path, parameters
	e.usage = strings.Join(list.Map(parameters, func(name string) string {
		if slices.ContainsFunc(e.tagged("param"), func(line string) bool { return strings.HasPrefix(line, name+"? ") }) {
			return name + "?"
		}
		return name
	}), ", ")
}

// words splits a list with commas.
func words(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }
