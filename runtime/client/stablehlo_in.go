package client

import (
	"context"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/internal/stablehlo/read"
	"github.com/tlua/tlua/runtime/mesh"
)

// ReadOptions configure [Client.ReadStableHLOWith]. The zero value is ready for use.
type ReadOptions struct {
	// Entry names the function. By default it is main, or the only public one.
	Entry string
	// Resize, unless nil, gives new sizes to those axes of the module's mesh that it names.
	Resize *mesh.Mesh
}

// treeBytes bounds what a byte of a module takes while it is parsed, for the memory limit.
const treeBytes = 32

// ReadStableHLO makes a computation of the text of a StableHLO module with Shardy shardings: of its
// function main, or of its only public one. Errors and reports call the text name.
func (c *Client) ReadStableHLO(ctx context.Context, name string, source io.Reader) (*Computation, error) {
	comp, _, err := c.ReadStableHLOWith(ctx, name, source, ReadOptions{})
	return comp, err
}

// ReadStableHLOWith is [Client.ReadStableHLO] with options. It also names the parameters and results.
func (c *Client) ReadStableHLOWith(ctx context.Context, name string, source io.Reader, o ReadOptions) (comp *Computation, names Names, err error) {
	defer catch(&err)
	var text strings.Builder
	source = transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	for chunk := int64(1 << 16); err == nil && text.Len() <= mlir.MaxBytes; chunk = min(2*chunk, 1<<24) {
		must(ctx.Err())
		text.Grow(int(chunk))
		_, err = io.CopyN(&text, source, chunk)
		must(c.Reserve(int64(text.Len()) * treeBytes))
	}
	if err != io.EOF {
		must(err)
	}
	module, err := mlir.Parse(ctx, name, text.String())
	if err != nil {
		return nil, names, err
	}
	t := c.newTrace(graph.Origin{})
	defer t.Close()
	defer t.Within(ctx)()
	p, err := read.Module(ctx, t.Builder, module, read.Options(o))
	if err != nil {
		return nil, names, err
	}
	return &Computation{client: c, backend: c.backend, graph: p.Graph, donated: p.Donated}, Names{p.Parameters, p.Results}, nil
}
