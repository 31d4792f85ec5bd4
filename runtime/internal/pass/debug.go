package pass

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/spell"
)

// Debug says what to do with the graph after each pass.
type Debug struct {
	// Check makes a broken invariant an error that names the pass.
	Check bool
	// Dump names the passes after which the graph is written to Output. "all" is each of them.
	Dump   []string
	Output io.Writer
}

const all = "all"

// Exec is dumped like a pass, but makes no graph: it is package exec's cutting of the graph into steps.
const Exec = "exec"

// Validate refuses the name of a pass that does not exist.
func (d Debug) Validate() error {
	known := append(Names(), Exec, all)
	for _, name := range d.Dump {
		if !slices.Contains(known, name) {
			return spell.Unknown("pass", name, known)
		}
	}
	return nil
}

// Print writes a program's text if the dump after a pass is wanted.
func (d Debug) Print(pass string, text func() string) {
	if d.Output != nil && (slices.Contains(d.Dump, pass) || slices.Contains(d.Dump, all)) {
		// Like a warning, it is not worth failing for.
		_, _ = fmt.Fprintf(d.Output, "-- after %s\n%s\n\n", pass, text())
	}
}

func (d Debug) inspect(ctx context.Context, p pass, g *graph.Graph) {
	if p.name == Place {
		d.Print(p.name, g.WithDevices)
	} else {
		d.Print(p.name, g.String)
	}
	if !d.Check {
		return
	}
	if err := g.Check(ctx, p.check); err != nil {
		panic(&graph.Error{Err: fmt.Errorf("internal error: after the pass %s: %w", p.name, err)})
	}
}
