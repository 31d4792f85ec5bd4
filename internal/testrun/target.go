// Package testrun finds the suites that are written with tl.test, and runs their targets in parallel,
// each in a runtime of its own.
package testrun

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Target is a suite on one backend.
type Target struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Backend string `json:"backend"`
	// Reference says that the reference evaluator computes the backend's values.
	Reference bool              `json:"reference"`
	Tags      []string          `json:"tags"`
	Env       map[string]string `json:"env"`
	Args      []string          `json:"args"`
	Deps      []string          `json:"deps"`
	Data      []string          `json:"data"`
	// ShardCount is nil where the suite gives none.
	ShardCount *int `json:"shard_count"`
	// LimitSeconds bounds each shard.
	LimitSeconds float64 `json:"limit_seconds"`

	// Err is set on the one target that stands for a file which failed before it declared any.
	Err error `json:"-"`
}

// declareLimit bounds the part of a file before test.suite, which has given no size yet.
const declareLimit = time.Minute

// Find returns the targets of some files, and of each *_test.lua under some folders. It runs a file
// only as far as its call of test.suite.
func Find(ctx context.Context, paths []string) (targets []Target, err error) {
	var files []string
	for _, path := range paths {
		found, err := suiteFiles(filepath.Clean(path))
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	for _, file := range slices.Compact(slices.Sorted(slices.Values(files))) {
		declared, err := declarations(ctx, file)
		if err != nil {
			declared = []Target{{Name: file, File: file, Err: err}}
		}
		targets = append(targets, declared...)
	}
	return targets, ctx.Err()
}

func suiteFiles(root string) (files []string, err error) {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return []string{root}, err
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case path != "." && strings.HasPrefix(entry.Name(), "."): // Such as an editor's lock file.
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && strings.HasSuffix(path, "_test.lua"):
			files = append(files, filepath.Join(root, path))
		}
		return nil
	})
	return files, err
}

// declarations runs a file as far as its call of test.suite.
func declarations(ctx context.Context, file string) (targets []Target, err error) {
	ctx, stop := context.WithTimeout(ctx, declareLimit)
	defer stop()
	s, err := newSession(Target{File: file, Backend: "cpu"})
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.onDeclared = stop
	err = s.load(ctx) // It fails on purpose once the suite is declared.
	if s.declared == "" {
		return nil, cmp.Or(err, errors.New(file+" calls neither test.suite nor test.case"))
	}
	err = json.Unmarshal([]byte(s.declared), &targets)
	for i := range targets {
		targets[i].File = file
	}
	return targets, err
}

// Select keeps the targets on any of some backends, that have any of some tags and none of those
// written with a minus. An empty list keeps all.
func Select(targets []Target, backends, tags []string) []Target {
	wanted := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return strings.HasPrefix(tag, "-") })
	isWanted := func(tag string) bool { return slices.Contains(wanted, tag) }
	return slices.DeleteFunc(slices.Clone(targets), func(t Target) bool {
		elsewhere := len(backends) > 0 && !slices.Contains(backends, t.Backend)
		unwanted := len(wanted) > 0 && !slices.ContainsFunc(t.Tags, isWanted)
		excluded := slices.ContainsFunc(t.Tags, func(tag string) bool { return slices.Contains(tags, "-"+tag) })
		return t.Err == nil && (elsewhere || unwanted || excluded)
	})
}
