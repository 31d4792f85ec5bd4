// Package stdlib embeds the parts of tl that are written in Lua.
package stdlib

import "embed"

// Files holds NAME.lua for each tl.NAME. A file is a chunk that takes tl and the helpers of package
// bindings, and returns its value.
//
//go:embed *.lua
var Files embed.FS
