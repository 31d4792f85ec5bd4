package bindings

import (
	"errors"
	"io/fs"
	"strings"

	"github.com/tlua/tlua/internal/hubcache"
)

// modelSource is where the files of a model are.
type modelSource struct {
	path string
	// cached is nil unless the path is in Hugging Face's cache.
	cached *hubcache.Model
}

// findModel resolves a path, or else a name in Hugging Face's cache. A sandbox has only the paths that it was granted.
func (c call) findModel(source string) modelSource {
	_, statErr := fs.Stat(c.files(), source)
	if statErr == nil {
		return modelSource{path: source}
	}
	model, err := hubcache.Parse(source)
	isName := err == nil && !strings.HasSuffix(source, ".json")
	if c.options.Confined || !isName || !errors.Is(statErr, fs.ErrNotExist) {
		c.check(statErr)
	}
	snapshot, err := model.Snapshot()
	c.check(err)
	return modelSource{snapshot, &model}
}

// modelFolder is host.model_folder(source, caller?, { weights = true }). It returns the folder for a path or a model's
// name, and fails if the cache lacks the model's config, or any of its weights where those are wanted. Errors are
// blamed on the caller, a function's name.
func modelFolder(c call) int {
	c = c.current(c.OptString(2, "models.load"))
	source := c.findModel(c.arg(1, "source").text())
	withWeights := or(c.arg(3, "options").option("weights"), input.flag, true)
	if source.cached != nil {
		if lack := hubcache.Check(source.path, withWeights); lack != nil {
			c.check(source.cached.Incomplete(lack))
		}
	}
	return c.push(source.path)
}
