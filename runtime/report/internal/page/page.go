// Package page is the HTML report: one file that holds its data, its style and the script that draws it.
package page

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"html"
	"strings"
)

//go:embed page.html page.css *.js
var files embed.FS

// Render returns a page that draws data, or shows the summary where scripts are off. It does without
// html/template, which would keep the linker from dropping any method of a host's program.
func Render(title, summary string, data any) ([]byte, error) {
	// Marshal escapes each <, so no text can end the element that holds it.
	encoded, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	style := read("page.css")
	script := read("text.js", "source.js", "canvas.js", "charts.js", "timeline.js", "pointer.js", "mesh.js", "main.js")
	policy := "default-src 'none'; img-src data:; style-src " + hash(style) + "; script-src " + hash(script)
	filler := strings.NewReplacer(
		"{{policy}}", policy,
		"{{title}}", html.EscapeString(title),
		"{{summary}}", html.EscapeString(summary),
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
