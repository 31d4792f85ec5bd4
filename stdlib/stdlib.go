// Package stdlib embeds the parts of tl that are written in Lua.
package stdlib

import "embed"

// Files holds NAME.lua for each tl.NAME, and in folders the private files that those reach with
// host.load("FOLDER/FILE"). A file is a chunk that takes tl and the helpers of package bindings, and
// returns its value. It runs once in a runtime.
//
// It is exported only because Go embeds nothing from outside a package's folder. The files may change in any
// release, and the variable must not be assigned to.
//
//go:embed *.lua */*.lua */*/*.lua
var Files embed.FS
