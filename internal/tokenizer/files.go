package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tlua/tlua/internal/atomicfile"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
)

const (
	specFile         = "tokenizer.json"
	settingsFile     = "tokenizer_config.json"
	specialFile      = "special_tokens_map.json"
	addedFile        = "added_tokens.json"
	wordPiecesFile   = "vocab.txt"
	vocabularyFile   = "vocab.json"
	mergesFile       = "merges.txt"
	templateFile     = "chat_template.jinja"
	toolTemplateFile = "additional_chat_templates/tool_use.jinja"
)

// FilesAmong lists the files of a folder that its tokenizer may be read from, besides the model's config.json.
func FilesAmong(exists func(name string) bool) []string {
	names := []string{specFile, settingsFile, specialFile, addedFile, templateFile, toolTemplateFile}
	if !exists(specFile) {
		names = append(names, wordPiecesFile, vocabularyFile, mergesFile)
	}
	return list.Filter(names, exists)
}

const (
	maxFileBytes = 256 << 20
	// For each byte of its files, a tokenizer takes about this much memory while it loads, and from then on.
	loadingBytes, heldBytes = 16, 7
)

// folder reads the files of one tokenizer. Its methods stop the guard if a file cannot be read or parsed.
type folder struct {
	guard *limit.Guard
	steps *limit.Steps
	files fs.FS
	path  string
	// contents has the files that were read.
	contents map[string][]byte
}

// read returns a file as UTF-8, and whether it is there.
func (f *folder) read(name string) ([]byte, bool) {
	file, err := f.files.Open(path.Join(f.path, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	f.guard.Check(err)
	defer file.Close() //nolint:errcheck // It is only read.
	info, err := file.Stat()
	f.guard.Check(err)
	if info.Size() > maxFileBytes {
		f.check(name, limit.Errorf(limit.ErrExceeded, "it is longer than the limit of %d bytes", maxFileBytes))
	}
	f.guard.Reserve(loadingBytes * int(info.Size()))
	f.guard.Check(f.steps.Spend(info.Size()))
	// Editors on Windows start a file with a byte-order mark, and PowerShell writes UTF-16.
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, info.Size()), unicode.BOMOverride(transform.Nop)))
	f.check(name, err)
	f.guard.Work(len(text))
	if !utf8.Valid(text) {
		f.check(name, checkUTF8(string(text)))
	}
	if bytes.HasPrefix(text, []byte("version https://git-lfs")) {
		f.check(name, errors.New("it is a Git LFS pointer, and not the file itself; run git lfs pull"))
	}
	f.contents[name] = text
	return text, true
}

// readJSON decodes a file into a value, and reports whether the file is there.
func (f *folder) readJSON(name string, value any) bool {
	text, ok := f.read(name)
	if ok {
		f.decodeJSON(name, text, value)
	}
	return ok
}

func (f *folder) decodeJSON(name string, text []byte, value any) {
	err := json.Unmarshal(text, value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("it is not JSON at line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	f.check(name, err)
	f.guard.Work(len(text))
}

func (f *folder) has(name string) bool {
	_, err := fs.Stat(f.files, path.Join(f.path, name))
	return err == nil
}

// check blames an error on a file.
func (f *folder) check(name string, err error) {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("it has an unexpected %s at %q", mismatch.Value, mismatch.Field)
	}
	if err != nil {
		f.guard.Check(fmt.Errorf("%s: %w", path.Join(f.path, name), err))
	}
}

// Save writes the files that the tokenizer was read from to a folder, which it creates if need be.
func (t *Tokenizer) Save(folder string) error {
	willExist := func(name string) bool {
		_, err := os.Stat(filepath.Join(folder, name))
		return err == nil || t.files[name] != nil
	}
	for _, name := range FilesAmong(willExist) {
		isSuperseded := t.listsAdded && (name == specialFile || name == addedFile)
		if t.files[name] == nil && !isSuperseded {
			return fmt.Errorf("%s has the %s of another tokenizer, which would be read with this one", folder, name)
		}
	}
	for name, contents := range t.files {
		target := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}
		if err := atomicfile.Write(target, contents); err != nil {
			return err
		}
	}
	return nil
}
