// Package hubcache finds models in the folder where Hugging Face's libraries keep their downloads. It opens no
// connection: `tlua pull` fills the cache.
//
// Each model has a folder such as models--org--name. There, blobs/ has each file under its hash, snapshots/COMMIT/ has
// links to the blobs under the names of the files, and refs/BRANCH has the commit of a branch.
package hubcache

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Root returns the folder of the cache, from the variables that huggingface_hub reads.
func Root() (string, error) {
	root := cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"))
	if root != "" {
		return expand(root)
	}
	home, err := Home()
	return filepath.Join(home, "hub"), err
}

// Home returns the folder that has the user's token and, by default, the cache.
func Home() (string, error) {
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache")
	return expand(cmp.Or(os.Getenv("HF_HOME"), filepath.Join(caches, "huggingface")))
}

// expand replaces a leading ~, which a shell leaves alone in quotes.
func expand(path string) (string, error) {
	rest, ok := strings.CutPrefix(filepath.ToSlash(path)+"/", "~/")
	if !ok {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot find Hugging Face's cache, so set HF_HOME: %w", err)
	}
	return filepath.Join(home, rest), nil
}

// Model is a repository of the hub at a revision, which is a branch, a tag or a commit.
type Model struct{ Repository, Revision string }

// Parse reads "org/name" or "org/name@revision". The oldest models have no org.
func Parse(text string) (Model, error) {
	repository, revision, hasRevision := strings.Cut(text, "@")
	if !hasRevision {
		revision = "main"
	}
	hasFolderName := strings.Count(repository, "/") <= 1 && !strings.Contains(repository, "--")
	if !hasFolderName || !isPathOfNames(repository) || !isPathOfNames(revision) {
		return Model{}, fmt.Errorf("%q is not a model's name, such as org/name or org/name@revision", text)
	}
	return Model{repository, revision}, nil
}

// isPathOfNames reports whether a text is names that the hub allows, with slashes between them.
func isPathOfNames(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	for name := range strings.SplitSeq(text, "/") {
		if name == "" || name[0] == '.' || name[0] == '-' || strings.Trim(name, allowed) != "" {
			return false
		}
	}
	return true
}

func (m Model) String() string {
	if m.Revision == "main" {
		return m.Repository
	}
	return m.Repository + "@" + m.Revision
}

// FolderName is the name of the model's folder in the cache.
func (m Model) FolderName() string { return "models--" + strings.ReplaceAll(m.Repository, "/", "--") }

// IsHash reports whether a text is a hash of so many lower-case hexadecimal digits.
func IsHash(text string, digits int) bool {
	return len(text) == digits && strings.Trim(text, "0123456789abcdef") == ""
}

// CommitDigits is the length of Git's hashes.
const CommitDigits = 40

// Snapshot returns the folder that has the model's files. Some of them may be missing.
func (m Model) Snapshot() (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(root, m.FolderName())
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is neither a folder nor a model in %s; to download it, run: tlua pull %[1]s", m, root)
	}
	commit := m.Revision
	if !IsHash(commit, CommitDigits) {
		ref, err := os.ReadFile(filepath.Join(folder, "refs", m.Revision))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		commit = strings.TrimSpace(string(ref))
	}
	snapshot := filepath.Join(folder, "snapshots", commit)
	if !IsHash(commit, CommitDigits) || !exists(snapshot) {
		return "", m.Incomplete(errors.New("it has no files of that revision"))
	}
	return snapshot, nil
}

// InSnapshot reports whether a path is among the files of a cached model. Those are links to blobs that are named by
// their contents, so they must not be written.
func InSnapshot(path string) bool {
	path, _ = filepath.Abs(path) // Without a working directory, no write would succeed either.
	_, inModel, _ := strings.Cut(filepath.ToSlash(path), "/models--")
	return strings.Contains(inModel, "/snapshots/")
}

// Incomplete returns an error that says what the cache lacks of a model, and how to get the rest.
func (m Model) Incomplete(lack error) error {
	return fmt.Errorf("%s is not fully downloaded (%w); run: tlua pull %[1]s", m, lack)
}

// The files of a model's weights: one, or several and an index of them.
const (
	WeightsFile = "model.safetensors"
	IndexFile   = "model.safetensors.index.json"
)

// Check says which file a snapshot lacks, of config.json and perhaps the weights.
func Check(snapshot string, withWeights bool) error {
	needed := []string{"config.json"}
	index := filepath.Join(snapshot, IndexFile)
	isSharded := exists(index) && !exists(filepath.Join(snapshot, WeightsFile))
	if withWeights && isSharded {
		shards, err := Shards(index)
		if err != nil {
			return err
		}
		needed = append(needed, shards...)
	} else if withWeights {
		needed = append(needed, WeightsFile)
	}
	for _, name := range needed {
		if !exists(filepath.Join(snapshot, name)) {
			return fmt.Errorf("it lacks %s", name)
		}
	}
	return nil
}

// Shards lists the files that an index of weights names.
func Shards(indexPath string) ([]string, error) {
	text, err := os.ReadFile(indexPath)
	if err != nil {
		return nil, err
	}
	var index struct {
		Files map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%s: %w", IndexFile, err)
	}
	return slices.Compact(slices.Sorted(maps.Values(index.Files))), nil
}

// exists follows links, so it is false for a link to a blob that is gone.
func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
