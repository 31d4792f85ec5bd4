package docs_test

import (
	"io/fs"
	"regexp"
	"strconv"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/docs"
)

var luaBlock = regexp.MustCompile("(?s)```lua\n(.*?)```")

// The examples of these pages each stand alone, and assert what they show.
func TestExamplesRun(t *testing.T) {
	for _, page := range []string{"clusters.md", "tensors.md", "transforms.md", "sharding.md", "training.md", "models.md", "simulation.md", "stablehlo.md", "planning.md", "memory.md"} {
		text, err := fs.ReadFile(docs.Pages, page)
		blocks := luaBlock.FindAllSubmatch(text, -1)
		if err != nil || len(blocks) == 0 {
			t.Fatalf("%s has %d examples: %v", page, len(blocks), err)
		}
		for i, block := range blocks {
			t.Run(page+"/"+strconv.Itoa(i), func(t *testing.T) {
				t.Chdir(t.TempDir()) // Some write files.
				rt, err := tlua.New()
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = rt.Close() })
				if _, err := rt.Run(t.Context(), page, string(block[1])); err != nil {
					t.Error(err)
				}
			})
		}
	}
}
