// Package page is the HTML report: one file that holds its data, its style and the script that draws it.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"html"
	"slices"
	"strings"
)

//go:embed *.html *.css *.js
var files embed.FS

// sharedScripts come before a page's own. All are joined into one module.
var sharedScripts = []string{"text.js", "header.js", "cards.js", "table.js", "canvas.js"}

// Page is one kind of report, with its figures.
type Page struct {
	Title string
	// Summary is shown where scripts are off.
	Summary string
	Header  Header
	// Body and Scripts name files of this package. The body follows the header and the empty element #cards.
	Body, Scripts []string
	// Data is the variable data of the scripts.
	Data any
}

// Header is the top of every page.
type Header struct {
	Heading string `json:"heading"`
	// Caveat says whether the times are predicted or measured.
	Caveat   string   `json:"caveat"`
	Settings []string `json:"settings,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

// Render returns the file of a page. It does without html/template, which would keep the linker from dropping any
// method of a host's program.
func Render(p Page) ([]byte, error) {
	// Marshal escapes each <, so no text can end the element that holds it.
	encoded, err := json.Marshal(map[string]any{"header": p.Header, "data": p.Data})
	if err != nil {
		return nil, err
	}
	style := read("page.css")
	script := read(slices.Concat(sharedScripts, p.Scripts)...)
	policy := "default-src 'none'; img-src data:; style-src " + hash(style) + "; script-src " + hash(script)
	filler := strings.NewReplacer(
		"{{policy}}", policy,
		"{{title}}", html.EscapeString(p.Title),
		"{{summary}}", html.EscapeString(p.Summary),
		"{{body}}", read(p.Body...),
		"{{style}}", style,
		"{{script}}", script,
		"{{data}}", string(encoded),
	)
	return []byte(filler.Replace(read("page.html"))), nil
}

// read joins some files. A browser hashes them without the carriage returns that a checkout may add.
func read(names ...string) string {
	var text []byte
	for _, name := range names {
		contents, _ := files.ReadFile(name) // They are embedded.
		text = append(text, contents...)
	}
	return strings.ReplaceAll(string(text), "\r", "")
}

// hash is how a content security policy names the one script or style that it allows.
func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
