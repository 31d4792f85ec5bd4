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

// library asks its sources once for each file.
type library struct {
	sources []Source
	files   map[string][]string
}

// excerpt returns nil for a place whose text is not known.
func (l library) excerpt(where string) *excerpt {
	colon := strings.LastIndexByte(where, ':')
	line, err := strconv.Atoi(where[colon+1:])
	if colon <= 0 || err != nil || line < 1 {
		return nil
	}
	lines := l.lines(where[:colon])
	if line > len(lines) {
		return nil
	}
	first := max(line-excerptMargin, 1)
	return &excerpt{line, first, list.Map(lines[first-1:min(line+excerptMargin, len(lines))], func(text string) string {
		if short := fmt.Sprintf("%.*s", excerptWidth, text); short != text {
			return short + "…"
		}
		return text
	})}
}

func (l library) lines(file string) []string {
	if _, asked := l.files[file]; !asked {
		l.files[file] = nil
		for _, source := range l.sources {
			if text := source(file); text != "" {
				text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
				l.files[file] = strings.Split(strings.TrimSuffix(text, "\n"), "\n")
				break
			}
		}
	}
	return l.files[file]
}
