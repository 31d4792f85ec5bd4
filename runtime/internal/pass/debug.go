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

// Validate refuses the name of a pass that does not exist.
func (d Debug) Validate() error {
	known := append(Names(), all)
	for _, name := range d.Dump {
		if !slices.Contains(known, name) {
			return spell.Unknown("pass", name, known)
		}
	}
	return nil
}

func (d Debug) inspect(ctx context.Context, p pass, g *graph.Graph) {
	if d.Output != nil && (slices.Contains(d.Dump, p.name) || slices.Contains(d.Dump, all)) {
		text := g.String
		if p.name == Place {
			text = g.WithDevices
		}
		_, _ = fmt.Fprintf(d.Output, "-- after %s\n%s\n\n", p.name, text()) // Like a warning, it is not worth failing for.
	}
	if !d.Check {
		return
	}
	if err := g.Check(ctx, p.check); err != nil {
		panic(&graph.Error{Err: fmt.Errorf("internal error: after the pass %s: %w", p.name, err)})
	}
}
