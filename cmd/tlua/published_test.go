//go:build unix

package main

import (
	"encoding/json"
	"os"
	"testing"
)

// Each is given its part of testdata/published.json, which has what transformers answers.
var publishedChecks = map[string]string{
	"decoder": `
		local model = tl.models.load(want.name, { dtype = "f32" })
		local answer = model.generate(model.params, want.messages, 12)
		assert(answer == want.answer, answer)`,
	"encoder": `
		local model = tl.models.load(want.name)
		local got = model.embed(model.params, want.texts):slice(1, 0, 8)
		assert((got - tl.tensor(want.first_columns)):abs():max():item() < 1e-4, tostring(got))`,
}

func TestPublishedModels(t *testing.T) {
	if os.Getenv("TLUA_PUBLISHED") == "" { // CI sets it.
		t.Skip("set TLUA_PUBLISHED=1 to download 360 MB into Hugging Face's cache")
	}
	for part, check := range publishedChecks {
		t.Run(part, func(t *testing.T) {
			var recorded map[string]struct{ Name string }
			if err := json.Unmarshal([]byte(readFile(t, "testdata/published.json")), &recorded); err != nil {
				t.Fatal(err)
			}
			f := folder{t, "testdata"}
			f.run("", "tlua", "pull", recorded[part].Name)
			f.run(`local want = tl.json.load("published.json").`+part+check, "tlua", "-")
		})
	}
}
