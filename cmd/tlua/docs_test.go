//go:build unix

package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/scripts"
)

const checkout = "../.."

// eachPage runs a test on the README and on every page of the manual, given its path in the checkout.
func eachPage(t *testing.T, test func(t *testing.T, path, text string)) {
	paths, _ := fs.Glob(os.DirFS(checkout), "docs/*.md") // The pattern is valid.
	readme, _ := fs.Glob(os.DirFS(checkout), "README.md")
	if len(paths) == 0 {
		t.Fatal("there are no pages")
	}
	for _, path := range append(readme, paths...) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			test(t, path, readFile(t, filepath.Join(checkout, path)))
		})
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// block is a fenced block. Its output is the text block that comes straight after it, if any.
type block struct{ language, code, output string }

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$(?:\n+```text\n(.*?)^```$)?")

func blocksOf(page string) (blocks []block) {
	for _, match := range fenced.FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block{match[1], match[2], match[3]})
	}
	return blocks
}

// A page's examples run in order in one folder, so they share files and nothing else.
func TestDocsExamplesRun(t *testing.T) {
	useStandIns(t)
	eachPage(t, func(t *testing.T, _, page string) {
		f := newFolder(t)
		for _, b := range blocksOf(page) {
			switch b.language {
			case "lua":
				f.expect(b, f.run(b.code, "tlua", "-"))
			case "sh":
				f.expect(b, f.run(tluaLines(b.code), "sh", "-e"))
			case "console":
				f.typeInREPL(b.code)
			case "python":
				if python, ok := os.LookupEnv("TLUA_JAX_PYTHON"); ok {
					f.run(b.code, python, "-")
				}
			case "go", "text":
			default:
				t.Errorf("mark this block as lua, sh, console, python, go or text:\n%s", b.code)
			}
		}
		if cells := tluaColumn(page); cells != "" { // The page's first example names what the cells use.
			f.run(blocksOf(page)[0].code+cells, "tlua")
		}
	})
}

// useStandIns puts tiny models in place of the published ones that the pages name. With TLUA_PUBLISHED set, the pages
// are checked against those that have been pulled.
func useStandIns(t *testing.T) {
	if os.Getenv("TLUA_PUBLISHED") != "" {
		return
	}
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	tests := folder{t, filepath.Join(checkout, "tests")}
	tests.run(`require("stand_ins").fill_cache(os.getenv "HF_HUB_CACHE")`, "tlua", "-")
}

// folder is where a reader tries a page.
type folder struct {
	*testing.T
	path string
}

// newFolder holds the example scripts, and a step.mlir that stands for JAX's where there is no JAX.
func newFolder(t *testing.T) folder {
	f := folder{t, t.TempDir()}
	if err := os.CopyFS(filepath.Join(f.path, "scripts"), scripts.Examples); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(f.path, os.DirFS("testdata/docs")); err != nil {
		t.Fatal(err)
	}
	return f
}

// run gives a program its input, and returns what it prints.
func (f folder) run(input, program string, args ...string) string {
	f.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(f.Context(), program, args...)
	command.Dir, command.Stdin, command.Stderr = f.path, strings.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		f.Fatalf("%v: %s\nfrom:\n%s", err, &stderr, input)
	}
	return string(output)
}

var printed = regexp.MustCompile(`(?m)print\(.*--> (.*)$`)

// expect compares what a block printed with its output, in which a line "..." stands for any lines,
// and with each comment like `print(x) --> 3`, which must be a line of it.
func (f folder) expect(b block, got string) {
	f.Helper()
	pattern := strings.ReplaceAll(regexp.QuoteMeta("\n"+b.output), "\n\\.\\.\\.\n", "\n(.*\n)*")
	if b.output != "" && !regexp.MustCompile(`\A`+pattern+`\z`).MatchString("\n"+got) {
		f.Errorf("%sprints:\n%sbut the page has:\n%s", b.code, got, b.output)
	}
	rest := squeeze(got)
	for _, comment := range printed.FindAllStringSubmatch(b.code, -1) {
		_, after, found := strings.Cut(rest, squeeze(comment[1]))
		rest = "\n" + after
		if !found {
			f.Fatalf("%s\nis not among:\n%s", comment[0], got)
		}
	}
}

// typeInREPL types the entries of a session into the REPL, and expects the other lines.
func (f folder) typeInREPL(session string) {
	f.Helper()
	var b block
	for line := range strings.Lines(session) {
		if entry, ok := strings.CutPrefix(line, "> "); ok {
			b.code += entry
		} else {
			b.output += line
		}
	}
	f.expect(b, f.run(b.code, "tlua"))
}

// squeeze drops blank lines and differences of spacing, and puts a line end on both sides of each line.
func squeeze(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

var (
	callsTlua    = regexp.MustCompile(`(^|&& )tlua\b`)
	shellComment = regexp.MustCompile(`\s+# .*`)
)

// tluaLines returns the commands of a block that call tlua. Training takes a while, and a pull needs the
// network. Both have tests of their own, so a last --help ends them once they have read their other flags.
func tluaLines(code string) (commands string) {
	code = strings.NewReplacer("go run ./cmd/tlua", "tlua", "\\\n", "").Replace(code)
	for line := range strings.Lines(shellComment.ReplaceAllString(code, "")) {
		if strings.Contains(line, "train_gpt") || strings.Contains(line, "tlua pull") {
			line = strings.TrimSpace(line) + " --help\n"
		}
		if callsTlua.MatchString(line) {
			commands += line
		}
	}
	return commands
}

var codeSpan = regexp.MustCompile("`([^`\n]+)`")

// tluaColumn returns the code in the last column of the tables that compare tlua with JAX, an entry on each line.
func tluaColumn(page string) (entries string) {
	inside := false
	for line := range strings.Lines(page) {
		isHeader, isRow := line == "| JAX | PyTorch | tlua |\n", strings.HasPrefix(line, "|")
		inside = isHeader || inside && isRow
		if inside {
			cells := strings.Split(line, "|")
			for _, span := range codeSpan.FindAllStringSubmatch(cells[len(cells)-2], -1) {
				entries += span[1] + "\n"
			}
		}
	}
	return entries
}

// Each paragraph of a Go block must stand in one of the checkout's Go files, which are compiled and tested.
func TestDocsQuoteGoThatCompiles(t *testing.T) {
	var sources []string
	err := filepath.WalkDir(checkout, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".go" {
			sources = append(sources, squeeze(readFile(t, path)))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	eachPage(t, func(t *testing.T, _, page string) {
		for _, b := range slices.DeleteFunc(blocksOf(page), func(b block) bool { return b.language != "go" }) {
			for paragraph := range strings.SplitSeq(b.code, "\n\n") {
				lines := squeeze(paragraph)
				if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, lines) }) {
					t.Errorf("no Go file has these lines:\n%s", paragraph)
				}
			}
		}
	})
}
