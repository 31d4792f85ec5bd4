// Package stdlib embeds the parts of tl that are written in Lua.
package stdlib

import (
	"embed"
	"strings"

	"github.com/tlua/tlua/internal/source"
)

// Files holds NAME.lua for each tl.NAME, and in folders the private files that those reach with
// host.load("FOLDER/FILE"). A file is a chunk that takes tl and the helpers of package bindings, and
// returns its value. It runs once in a runtime.
//
// It is exported only because Go embeds nothing from outside a package's folder. The files may change in any
// release, and the variable must not be assigned to.
//
//go:embed *.lua */*.lua */*/*.lua
var Files embed.FS

// ChunkPrefix starts the name by which errors and reports refer to each file.
const ChunkPrefix = "[tl]/"

// Source returns the text of a chunk such as "[tl]/nn.lua", for a report to quote, or "" for any other name.
func Source(chunk string) string {
	file, ours := strings.CutPrefix(chunk, ChunkPrefix)
	if !ours {
		return ""
	}
	return source.Within(Files, file)
}
