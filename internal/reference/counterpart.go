package reference

import (
	"io/fs"
	"regexp"
	"strings"

	"github.com/tlua/tlua/docs"
)

var attribute = regexp.MustCompile(`\.(\w+)`)

// Counterpart says what the manual's tables have for a name of JAX's or PyTorch's, such as "astype", or
// returns "".
func Counterpart(name string) string {
	page, _ := fs.ReadFile(docs.Pages, "from-jax.md") // It is embedded.
	for line := range strings.Lines(strings.ReplaceAll(string(page), "`", "")) {
		cells := strings.Split(line, "|")
		if len(cells) != 5 {
			continue
		}
		for _, theirs := range cells[1:3] {
			for _, match := range attribute.FindAllStringSubmatch(theirs, -1) {
				if match[1] == name {
					return "for " + strings.TrimSpace(theirs) + `, help "from-jax" has: ` + strings.TrimSpace(cells[3])
				}
			}
		}
	}
	return ""
}
