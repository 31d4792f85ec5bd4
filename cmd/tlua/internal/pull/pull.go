// Package pull downloads models from Hugging Face's hub into its standard cache. It is the only part of tlua that
// opens a connection, and only the command imports it.
package pull

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/internal/hubcache"
	"github.com/tlua/tlua/internal/printable"
	"github.com/tlua/tlua/internal/tokenizer"
)

// Pull makes sure that the cache has the files that tlua reads of a model, and returns their folder.
func (h *Hub) Pull(ctx context.Context, model hubcache.Model, withWeights bool) (string, error) {
	commit, err := h.commit(ctx, model)
	if err != nil {
		return "", err
	}
	listing, err := h.list(ctx, model, commit)
	if err != nil {
		return "", err
	}
	s := snapshot{h, model, commit}
	wanted, err := listing.wanted(withWeights)
	if err == nil {
		err = s.fetchAll(ctx, wanted)
	}
	if err == nil && withWeights && listing.isSharded() {
		err = s.fetchShards(ctx, listing)
	}
	if err != nil {
		return "", err
	}
	// The branch moves last, so that a pull which fails leaves the revision before it in use.
	return s.path(""), s.writeRef()
}

// settingsFiles are patterns for the small files that say how to use a model. Those in folders are of the modules of
// sentence-transformers.
var settingsFiles = []string{
	"config.json", "generation_config.json", "adapter_config.json",
	"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json", "[0-9]*_*/config.json",
}

const adapterFile = "adapter_model.safetensors"

// listing is the files of a commit by name.
type listing map[string]file

func (l listing) has(name string) bool {
	_, ok := l[name]
	return ok
}

func (l listing) isSharded() bool { return !l.has(hubcache.WeightsFile) && l.has(hubcache.IndexFile) }

// wanted returns the files to fetch, but for shards, which only their index names. A repository often has its weights
// in several more formats.
func (l listing) wanted(withWeights bool) (files []file, _ error) {
	patterns := slices.Concat(settingsFiles, tokenizer.FilesAmong(l.has))
	if withWeights {
		if !l.has(hubcache.WeightsFile) && !l.isSharded() && !l.has(adapterFile) {
			const advice = "tlua reads no other format; --no-weights takes the tokenizer alone"
			return nil, fmt.Errorf("it has neither %s nor %s, and %s", hubcache.WeightsFile, hubcache.IndexFile, advice)
		}
		patterns = append(patterns, hubcache.WeightsFile, adapterFile, "[0-9]*_*/"+hubcache.WeightsFile)
		if l.isSharded() {
			patterns = append(patterns, hubcache.IndexFile)
		}
	}
	for name, f := range l {
		matches := func(pattern string) bool {
			ok, _ := path.Match(pattern, name) // The patterns are valid.
			return ok
		}
		if slices.ContainsFunc(patterns, matches) {
			files = append(files, f)
		}
	}
	if files == nil {
		return nil, errors.New("it has no config.json and no tokenizer")
	}
	// With the large files last, a folder that has the weights or the vocabulary has their settings too.
	slices.SortFunc(files, func(a, b file) int {
		return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Path, b.Path))
	})
	return files, nil
}

// snapshot is one commit of a model in the cache.
type snapshot struct {
	*Hub
	model  hubcache.Model
	commit string
}

func (s snapshot) inModel(parts ...string) string {
	return filepath.Join(s.Cache, s.model.FolderName(), filepath.Join(parts...))
}

func (s snapshot) path(name string) string { return s.inModel("snapshots", s.commit, name) }

func (s snapshot) fetchShards(ctx context.Context, l listing) error {
	names, err := hubcache.Shards(s.path(hubcache.IndexFile))
	if err != nil {
		return err
	}
	var shards []file
	for _, name := range names {
		if !l.has(name) {
			return fmt.Errorf("%s names %q, which the repository lacks", hubcache.IndexFile, name)
		}
		shards = append(shards, l[name])
	}
	return s.fetchAll(ctx, shards)
}

func (s snapshot) fetchAll(ctx context.Context, files []file) error {
	for _, f := range files {
		if !isSafeName(f.Path) {
			return fmt.Errorf("the server lists a file with the unsafe name %q", f.Path)
		}
		if err := s.fetch(ctx, f); err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	return nil
}

// isSafeName reports whether a name from the server stays within a folder on every system, and can be printed.
func isSafeName(name string) bool {
	isPlain := !strings.ContainsAny(name, "\\:\t\n") && printable.Text(name) == name
	return isPlain && fs.ValidPath(name) && name != "." && filepath.IsLocal(name)
}

func (s snapshot) writeRef() error {
	if s.model.Revision == s.commit {
		return nil
	}
	ref := s.inModel("refs", s.model.Revision)
	if err := os.MkdirAll(filepath.Dir(ref), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(ref, []byte(s.commit))
}
