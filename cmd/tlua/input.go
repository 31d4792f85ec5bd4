package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tlua/tlua/cmd/tlua/internal/session"
)

// stdinPath stands for standard input where a command takes a file.
const stdinPath = "-"

func openInput(path string) (io.ReadCloser, error) {
	if path == stdinPath {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(path)
}

// inputName is what messages call a file.
func inputName(path string) string {
	if path == stdinPath {
		return "stdin"
	}
	return path
}

// scriptFile is a script that has been read.
type scriptFile struct {
	name, source string
	// folder is "" for standard input and for an example.
	folder string
}

// readScript gives up when ctx ends, as a pipe or a terminal may never.
func readScript(ctx context.Context, path string) (scriptFile, error) {
	script := scriptFile{name: inputName(path)}
	if path != stdinPath {
		script.folder = filepath.Dir(path)
	}
	done := make(chan error, 1)
	go func() {
		var err error
		script.source, err = readSource(path)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return scriptFile{}, ctx.Err()
	case err := <-done:
		if system, ok := errors.AsType[*fs.PathError](err); ok {
			err = system.Err // The message has the path already.
		}
		if err != nil {
			return script, fmt.Errorf("cannot read the script %s: %w", script.name, err)
		}
		return script, nil
	}
}

func readSource(path string) (string, error) {
	file, err := openInput(path)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	return session.ReadSource(file)
}
