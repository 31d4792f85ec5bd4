package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// How much of a source a page holds: lines on each side of a reference, and characters of a line.
const (
	excerptMargin = 3
	excerptWidth  = 240
)

// excerpt is the lines around Line, which start at First. Both count from 1.
type excerpt struct {
	Line  int      `json:"line"`
	First int      `json:"first"`
	Lines []string `json:"lines"`
}

// pagePlace is a place such as "train.lua:12", with the source around it.
type pagePlace struct {
	Where string `json:"where"`
	excerpt
}

// quotes collects the places that a page refers to, once each. Those whose source is unknown are left out.
type quotes struct {
	places []pagePlace
	files  sourceFiles
	seen   map[string]bool
}

func newQuotes(sources []Source) *quotes {
	return &quotes{places: []pagePlace{}, files: newSourceFiles(sources), seen: map[string]bool{}}
}

func (q *quotes) add(where string) {
	if q.seen[where] {
		return
	}
	q.seen[where] = true
	if e := q.files.excerpt(where); e != nil {
		q.places = append(q.places, pagePlace{where, *e})
	}
}

func (q *quotes) addOwners(owners []Value) {
	for _, v := range owners {
		q.add(v.Where)
	}
}

func (q *quotes) addLines(lines []Line) {
	for _, l := range lines {
		q.add(l.Where)
		for _, where := range l.Fused {
			q.add(where)
		}
	}
}

// sourceFiles asks its sources once for each file.
type sourceFiles struct {
	sources []Source
	lines   map[string][]string
}

func newSourceFiles(sources []Source) sourceFiles {
	return sourceFiles{sources: sources, lines: map[string][]string{}}
}

// excerpt takes a place such as "train.lua:12". It returns nil if the text of that is not known.
func (f sourceFiles) excerpt(where string) *excerpt {
	colon := strings.LastIndexByte(where, ':')
	line, err := strconv.Atoi(where[colon+1:])
	if colon <= 0 || err != nil || line < 1 {
		return nil
	}
	lines := f.linesOf(where[:colon])
	if line > len(lines) {
		return nil
	}
	first := max(line-excerptMargin, 1)
	last := min(line+excerptMargin, len(lines))
	return &excerpt{Line: line, First: first, Lines: list.Map(lines[first-1:last], truncated)}
}

func truncated(line string) string {
	short := fmt.Sprintf("%.*s", excerptWidth, line)
	if short == line {
		return line
	}
	return short + "…"
}

func (f sourceFiles) linesOf(file string) []string {
	lines, asked := f.lines[file]
	if !asked {
		lines = f.read(file)
		f.lines[file] = lines
	}
	return lines
}

func (f sourceFiles) read(file string) []string {
	for _, source := range f.sources {
		if text := source(file); text != "" {
			text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
			return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
		}
	}
	return nil
}
