// Package docs embeds the manual, for tl.manual and help.
package docs

import "embed"

// Pages holds a Markdown file for each topic. The topics may change in any release, and the variable must
// not be assigned to.
//
//go:embed *.md
var Pages embed.FS
