//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	// sourcePath is a path of the checkout, in backquotes or as the argument of a go command.
	sourcePath = regexp.MustCompile("(?:`| \\./)((?:" + topFolders + ")/[\\w./-]*)[` \n]")
)

const topFolders = "annotations|bindings|cmd|devices|docs|internal|runtime|scripts|stdlib|tests"

func TestDocsPointAtWhatExists(t *testing.T) {
	eachPage(t, func(t *testing.T, path, page string) {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			target := filepath.Join(checkout, path)
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(target), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if match[2] != "" && !slices.Contains(anchors(readFile(t, target)), match[2]) {
				t.Errorf("%s has no heading for #%s", target, match[2])
			}
		}
		for _, match := range sourcePath.FindAllStringSubmatch(page, -1) {
			if _, err := os.Stat(filepath.Join(checkout, strings.TrimSuffix(match[1], "..."))); err != nil {
				t.Error(err)
			}
		}
	})
}

// anchors lists the headings as links name them: "## `os`, `io`" is os-io.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}
