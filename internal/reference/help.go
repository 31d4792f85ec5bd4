package reference

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/spell"
)

// width is that of the lines that prose is wrapped to.
const width = 100

// Overview is the help on no topic.
func Overview() string {
	topics := list.Map(pages(), func(p page) string { return fmt.Sprintf("  %-12s %s", p.name, p.title()) })
	return `help(tl.matmul) or help "matmul"   a function
help(x) or help "Tensor"           a class and its methods
help(tl), help(tl.nn)              the names in a table
help "sandbox"                     the sections of the manual with that word in their heading
help "files"                       a page of the manual; start with "guide":

` + strings.Join(topics, "\n")
}

// Describe returns the help on a full name such as "tl.nn", "Mesh" or "Mesh:size", or "" if there is none.
func Describe(name string) string {
	var parts []string
	for _, e := range entries() {
		if e.name == name || e.method && "Tensor:"+e.short() == name {
			parts = append(parts, e.help())
		}
	}
	if inside := members(name); len(inside) > 0 && name != "" {
		parts = append(parts, index(name, inside))
	}
	return strings.Join(parts, "\n\n")
}

// Search returns the help on a word: what has that name or, failing that, a name that ends in it, and
// its page or sections of the manual.
func Search(topic string) (string, error) {
	parts := describeAll(topic)
	for _, p := range pages() {
		if p.name == topic {
			return strings.Join(append(parts, strings.TrimSpace(p.text)), "\n\n"), nil
		}
	}
	sections, pointers := sectionsOn(topic)
	if len(parts) == 0 {
		parts = sections
	} else if len(pointers) > 0 {
		parts = append(parts, strings.Join(pointers, "\n"))
	}
	if len(parts) > 0 {
		return strings.Join(parts, "\n\n"), nil
	}
	if hint := Counterpart(topic); hint != "" {
		return "There is no " + topic + "; " + hint, nil
	}
	pageNames := list.Map(pages(), func(p page) string { return p.name })
	return "", spell.Unknown("topic", topic, append(list.Map(fullNames(), lastPart), pageNames...))
}

func fullNames() []string {
	return append(tables(), list.Map(entries(), func(e entry) string { return e.name })...)
}

// describeAll describes what a word names: for "mesh", the function tl.mesh and the class Mesh. Only if there is
// no such thing does it look inside tables and classes, where "svd" finds tl.linalg.svd.
func describeAll(word string) []string {
	var exact, nested []string
	for _, name := range fullNames() {
		switch {
		case name == "tl."+word:
			exact = slices.Insert(exact, 0, Describe(name))
		case strings.EqualFold(name, word):
			exact = append(exact, Describe(name))
		case lastPart(name) == word:
			nested = append(nested, Describe(name))
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return nested
}

// sectionsOn returns the sections of the manual with a word in their heading that starts with topic, and
// a line that points to each.
func sectionsOn(topic string) (sections, pointers []string) {
	if topic == "" {
		return nil, nil
	}
	word := regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(strings.ToValidUTF8(topic, "")))
	for _, p := range pages() {
		if p.name == pageName { // Describe has the same text.
			continue
		}
		for _, section := range p.sections() {
			heading, _, _ := strings.Cut(section, "\n")
			if word.MatchString(heading) {
				sections = append(sections, section)
				pointers = append(pointers, fmt.Sprintf("See %q in help %q.", strings.TrimLeft(heading, "# "), p.name))
			}
		}
	}
	return sections, pointers
}

func (e entry) help() string {
	heading, body := e.signature(), wrap(e.prose(), width)
	if e.method {
		_, rest, _ := strings.Cut(e.usage, ", ")
		heading += fmt.Sprintf("\n%s:%s(%s)", e.parameters[0], e.short(), rest)
	}
	if !e.isOp() { // An op's signature and prose say more than its types.
		body = append(body, list.Map(e.details(), func(line string) string { return "  " + line })...)
	}
	return strings.Join(append([]string{heading}, body...), "\n  ")
}

// index lists what is in a table or a class: each member with its first sentence or, for tl itself, only the names.
func index(owner string, inside []entry) string {
	innerTables := list.Filter(tables(), func(name string) bool { return ownerOf(name) == owner })
	if owner == "tl" {
		ops := list.Map(list.Filter(inside, entry.isOp), entry.short)
		functions := list.Map(slices.DeleteFunc(inside, entry.isOp), entry.short)
		return nameList("Ops", ops) + "\n" + nameList("Functions", functions) + "\n" + nameList("Tables", innerTables)
	}
	lines := list.Map(inside, entry.summary)
	if len(innerTables) > 0 {
		lines = append(lines, nameList("Tables", innerTables))
	}
	if owner == "Tensor" {
		methods := list.Filter(entries(), func(e entry) bool { return e.method })
		lines = append(lines, nameList("Ops that are methods too", list.Map(methods, entry.short)))
	}
	return strings.Join(lines, "\n")
}

// summary is the signature, and as much of the first sentence as fits beside it.
func (e entry) summary() string {
	const signatureWidth, sentenceWidth = 46, 65
	sentence, _, _ := strings.Cut(e.prose(), ". ")
	if lines := wrap(sentence, sentenceWidth); len(lines) > 1 {
		sentence = lines[0]
	}
	return strings.TrimRight(fmt.Sprintf("%-*s %s", signatureWidth, e.signature(), sentence), " .")
}

func nameList(title string, names []string) string {
	text := strings.Join(slices.Sorted(slices.Values(names)), " ")
	return title + ":\n  " + strings.Join(wrap(text, width), "\n  ")
}

// wrap breaks text into lines at spaces.
func wrap(text string, width int) (lines []string) {
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
