// Package scripts embeds the example scripts, for `tlua example`.
package scripts

import "embed"

// Examples holds a .lua file for each example. Which ones there are may change.
//
//go:embed *.lua
var Examples embed.FS
