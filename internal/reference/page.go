package reference

import (
	"io/fs"
	"strings"

	"github.com/tlua/tlua/docs"
	"github.com/tlua/tlua/internal/list"
)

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
		if strings.HasPrefix(line, "```") {
			inCode = !inCode
		}
		if !inCode && strings.HasPrefix(line, "#") {
			sections = append(sections, "")
		}
		sections[len(sections)-1] += line
	}
	return list.Map(sections[1:], strings.TrimSpace)
}
