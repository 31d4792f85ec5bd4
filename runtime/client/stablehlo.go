package client

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/internal/stablehlo/read"
	"github.com/tlua/tlua/runtime/internal/stablehlo/write"
	"github.com/tlua/tlua/runtime/mesh"
)

// ReadOptions configure [Client.ReadStableHLOWith]. The zero value is ready for use.
type ReadOptions struct {
	// Entry names the function. By default it is main, or the only public one.
	Entry string
	// Resize, unless nil, gives new sizes to those axes of the module's mesh that it names.
	Resize *mesh.Mesh
}

// ReadStableHLO makes a computation of the text of a StableHLO module with Shardy shardings: of its
// function main, or of its only public one. Errors and reports call the text name.
func (c *Client) ReadStableHLO(ctx context.Context, name string, source io.Reader) (*Computation, error) {
	return c.ReadStableHLOWith(ctx, name, source, ReadOptions{})
}

// ReadStableHLOWith is [Client.ReadStableHLO] with options.
func (c *Client) ReadStableHLOWith(
	ctx context.Context, name string, source io.Reader, o ReadOptions,
) (comp *Computation, err error) {
	defer catch(&err)
	module, err := mlir.Parse(ctx, name, c.readText(ctx, source))
	if err != nil {
		return nil, err
	}
	t := c.newTrace(graph.Origin{})
	defer t.Close()
	defer t.Within(ctx)()
	p, err := read.Module(ctx, t.Builder, module, read.Options(o))
	if err != nil {
		return nil, err
	}
	names := Names{Parameters: p.Parameters, Results: p.Results}
	return &Computation{
		Names: names, client: c, backend: c.backend, graph: p.Graph, donated: p.Donated, imported: p.Name,
	}, nil
}

// readText reads a module in growing chunks, so that one too large for the memory limit is refused early. It stops
// past the most that the parser takes.
func (c *Client) readText(ctx context.Context, source io.Reader) string {
	const (
		firstChunk, largestChunk = 1 << 16, 1 << 24
		parsedBytesPerByte       = 32
	)
	var text strings.Builder
	source = transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	for chunk := firstChunk; text.Len() <= mlir.MaxBytes; chunk = min(2*chunk, largestChunk) {
		must(ctx.Err())
		text.Grow(chunk)
		_, err := io.CopyN(&text, source, int64(chunk))
		must(c.Reserve(int64(text.Len()) * parsedBytesPerByte))
		if err == io.EOF {
			break
		}
		must(err)
	}
	return text.String()
}

// StableHLO returns the computation as the text of a StableHLO module with Shardy shardings.
// Captured arrays become constants, and watchers are left out. If it draws, the random stream is a last argument and
// result.
func (comp *Computation) StableHLO(ctx context.Context) (text string, err error) {
	c := comp.client
	defer c.finish("stablehlo", &err)
	params := comp.ports(comp.params(), comp.Names.Parameters)
	results := comp.ports(graph.Visible(comp.graph, comp.graph.Results), comp.Names.Results)
	return write.Module(ctx, comp.withConstants(ctx), params, results, c.Reserve), nil
}

func (comp *Computation) ports(values []*graph.Value, names []string) []write.Port {
	ports := make([]write.Port, len(values))
	for i, v := range values {
		ports[i] = write.Port{Name: strconv.Itoa(i), Donated: comp.donated[v]}
		if i < len(names) {
			ports[i].Name = names[i]
		}
	}
	return ports
}

// withConstants returns the program with its captured arrays as constants.
func (comp *Computation) withConstants(ctx context.Context) *graph.Graph {
	g, b := comp.graph.WithoutEffects(), graph.NewBuilder()
	defer b.Within(ctx)()
	firstUse := map[*graph.Value]graph.Origin{}
	for _, n := range slices.Backward(g.Nodes) {
		for _, arg := range n.Args {
			firstUse[arg] = n.Origin
		}
	}
	kept := len(g.Params) - len(comp.captured)
	args := list.Map(g.Params[:kept], func(p *graph.Value) *graph.Value { return b.Param(p.Type, p.Attr, "") })
	for i, a := range comp.captured {
		b.Origin = firstUse[g.Params[kept+i]]
		if !a.Concrete() {
			b.Fail("a tensor that the function captures (%v) has no values to export; pass it as an argument", a)
		}
		args = append(args, comp.client.constant(b, a))
	}
	closed := b.Build(b.Inline(g, args)...)
	closed.Draws = g.Draws
	return closed
}
