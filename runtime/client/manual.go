package client

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// BlockFunc computes one device's blocks of some results from its blocks of the arguments, and says
// how the blocks of each result are laid out.
type BlockFunc func(blocks []*Array) ([]*Array, []*mesh.Attr, error)

// ShardMap runs body on every device of a mesh, with each argument laid out as in says. The devices
// talk only through the "comm." ops, and draw random values independently.
func (c *Client) ShardMap(ctx context.Context, m *mesh.Mesh, body BlockFunc, in []*mesh.Attr, args ...*Array) (results []*Array, err error) {
	defer c.finish("shard_map", &err)
	if len(in) != len(args) {
		fail("%d dist-attrs are given for %d tensors", len(in), len(args))
	}
	return c.stage(ctx, "shard_map", args, spmd.Options{}, func(t *trace) []*graph.Value {
		return op.ShardMap(t.Builder, m, t.values(args), in, func(blocks []*graph.Value) (results []*graph.Value, out []*mesh.Attr) {
			results = t.call(func(blocks []*Array) (results []*Array, err error) {
				results, out, err = body(blocks)
				return results, err
			}, blocks)
			if len(out) != len(results) {
				t.Fail("%d dist-attrs are given for %d results", len(out), len(results))
			}
			return results, out
		})
	}), nil
}
