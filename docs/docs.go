// Package docs embeds the manual, for tl.manual and help.
package docs

import "embed"

// Pages holds a Markdown file for each topic.
//
//go:embed *.md
var Pages embed.FS
