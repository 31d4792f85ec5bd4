package reference

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/tlua/tlua/docs"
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
	var parts, nested, names []string
	for _, name := range append(tables(), list.Map(entries(), func(e entry) string { return e.name })...) {
		short := entry{name: name}.short()
		switch names = append(names, short); {
		case name == "tl."+topic:
			parts = slices.Insert(parts, 0, Describe(name))
		case strings.EqualFold(name, topic):
			parts = append(parts, Describe(name))
		case short == topic:
			nested = append(nested, Describe(name))
		}
	}
	if len(parts) == 0 {
		parts = nested
	}
	var sections, pointers []string
	word := regexp.MustCompile(`(?i)\b` + regexp.QuoteMeta(strings.ToValidUTF8(topic, "")))
	for _, p := range pages() {
		if names = append(names, p.name); p.name == topic {
			return strings.Join(append(parts, strings.TrimSpace(p.text)), "\n\n"), nil
		}
		for _, section := range p.sections() {
			if heading, _, _ := strings.Cut(section, "\n"); topic != "" && word.MatchString(heading) && p.name != pageName {
				sections = append(sections, section)
				pointers = append(pointers, fmt.Sprintf("See %q in help %q.", strings.TrimLeft(heading, "# "), p.name))
			}
		}
	}
	if len(parts) == 0 {
		parts = sections
	} else if len(pointers) > 0 {
		parts = append(parts, strings.Join(pointers, "\n"))
	}
	if hint := Counterpart(topic); len(parts) == 0 && hint != "" {
		return "There is no " + topic + "; " + hint, nil
	}
	if len(parts) == 0 {
		return "", spell.Unknown("topic", topic, names)
	}
	return strings.Join(parts, "\n\n"), nil
}

func (e entry) help() string {
	heading, body := e.signature(), wrap(e.prose(), width)
	if e.method {
		_, rest, _ := strings.Cut(e.usage, ", ")
		heading += fmt.Sprintf("\n%s:%s(%s)", e.parameters[0], e.short(), rest)
	}
	if e.kind != operation { // An op's signature and prose say more than its types.
		body = append(body, list.Map(e.details(), func(line string) string { return "  " + line })...)
	}
	return strings.Join(append([]string{heading}, body...), "\n  ")
}

// index lists what is in a table or a class: each member with its first sentence or, for tl itself, only the names.
func index(owner string, inside []entry) string {
	inner := list.Filter(tables(), func(name string) bool { return entry{name: name}.owner() == owner })
	if owner == "tl" {
		isOp := func(e entry) bool { return e.kind == operation }
		return nameList("Ops", list.Map(list.Filter(inside, isOp), entry.short)) + "\n" +
			nameList("Functions", list.Map(slices.DeleteFunc(inside, isOp), entry.short)) + "\n" + nameList("Tables", inner)
	}
	lines := list.Map(inside, func(e entry) string {
		sentence, _, _ := strings.Cut(e.prose(), ". ")
		if short := wrap(sentence, width-35); len(short) > 1 {
			sentence = short[0] + " ..."
		}
		return strings.TrimRight(fmt.Sprintf("%-46s %s", e.signature(), sentence), " .")
	})
	if len(inner) > 0 {
		lines = append(lines, nameList("Tables", inner))
	}
	if owner == "Tensor" {
		lines = append(lines, nameList("Ops that are methods too", list.Map(list.Filter(entries(), func(e entry) bool { return e.method }), entry.short)))
	}
	return strings.Join(lines, "\n")
}

func nameList(title string, names []string) string {
	return title + ":\n  " + strings.Join(wrap(strings.Join(slices.Sorted(slices.Values(names)), " "), width), "\n  ")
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

// page is one of the manual's.
type page struct{ name, text string }

func pages() []page {
	files, _ := fs.Glob(docs.Pages, "*.md") // The pattern is valid.
	return list.Map(files, func(file string) page {
		text, _ := fs.ReadFile(docs.Pages, file) // It is embedded.
		return page{strings.TrimSuffix(file, ".md"), string(text)}
	})
}

func (p page) title() string {
	first, _, _ := strings.Cut(p.text, "\n")
	return strings.TrimSpace(strings.TrimLeft(first, "#"))
}

// sections cuts the page before each heading that is not in a block of code.
func (p page) sections() []string {
	sections, inCode := []string{""}, false
	for line := range strings.Lines(p.text) {
		if inCode = inCode != strings.HasPrefix(line, "```"); !inCode && strings.HasPrefix(line, "#") {
			sections = append(sections, "")
		}
		sections[len(sections)-1] += line
	}
	return list.Map(sections[1:], strings.TrimSpace)
}
