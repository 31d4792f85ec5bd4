package reference

import (
	"io/fs"
	"regexp"
	"strings"

	"github.com/tlua/tlua/docs"
)

// attribute matches the name in "x.astype(d)" or "jnp.where(c, a, b)".
var attribute = regexp.MustCompile(`\.(\w+)`)

// Counterpart says what the manual's tables have for a name of JAX's or PyTorch's, such as "astype", or
// returns "".
func Counterpart(name string) string {
	page, _ := fs.ReadFile(docs.Pages, "from-jax.md") // It is embedded.
	for line := range strings.Lines(strings.ReplaceAll(string(page), "`", "")) {
		cells := strings.Split(line, "|")
		if len(cells) != 5 { // | JAX | PyTorch | tlua |
			continue
		}
		ours := strings.TrimSpace(cells[3])
		for _, theirs := range cells[1:3] {
			for _, match := range attribute.FindAllStringSubmatch(theirs, -1) {
				if match[1] == name {
					return "for " + strings.TrimSpace(theirs) + `, help "from-jax" has: ` + ours
				}
			}
		}
	}
	return ""
}
