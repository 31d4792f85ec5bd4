package tests

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/tlua/tlua"

// layers returns the row of each package in the table of docs/architecture.md.
func layers(t *testing.T) map[string]int {
	page, err := os.ReadFile("../docs/architecture.md")
	must(t, err)
	_, table, _ := strings.Cut(string(page), "| Packages |")
	table, _, _ = strings.Cut(table, "\n\n")
	rows, quoted := map[string]int{}, regexp.MustCompile("`(.+?)`")
	for row, line := range strings.Split(table, "\n")[2:] {
		for _, name := range quoted.FindAllStringSubmatch(strings.Split(line, "|")[1], -1) {
			if name[1] == "tlua" {
				rows[module] = row
			} else {
				rows[module+"/"+name[1]] = row
			}
		}
	}
	return rows
}

func TestImportsRunDownTheArchitecture(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`,
		module+"/...").Output()
	must(t, err)
	rows, used := layers(t), map[string]bool{}
	// rowOf finds a package, or else the nearest folder around it. The root package covers only itself.
	rowOf := func(name string) int {
		for folder := name; name == module || folder != module; folder = path.Dir(folder) {
			if row, ok := rows[folder]; ok {
				used[folder] = true
				return row
			}
		}
		t.Fatalf("the table lacks %s", name)
		return 0
	}
	for line := range strings.Lines(string(listing)) {
		names := strings.Fields(line)
		own := rowOf(names[0])
		for _, imported := range names[1:] {
			if strings.HasPrefix(imported, module) && rowOf(imported) < own {
				t.Errorf("%s imports %s, which is above it", names[0], imported)
			}
		}
	}
	for name := range rows {
		if !used[name] {
			t.Errorf("the table lists %s, which has no package", name)
		}
	}
}

// Only the command downloads. A host's program gets no network code from tlua.
func TestLibraryCannotOpenAConnection(t *testing.T) {
	library := []string{module, module + "/bindings/...", module + "/runtime/...", module + "/devices/..."}
	listing, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, library...)...).Output()
	must(t, err)
	for name := range strings.FieldsSeq(string(listing)) {
		if name == "net" || name == "net/http" {
			t.Errorf("the library imports %s", name)
		}
	}
}
