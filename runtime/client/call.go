package client

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

const (
	// maxEagerPrograms is how many compiled single ops a client keeps.
	maxEagerPrograms = 4096
	// maxKey bounds the calls that are worth remembering. A longer one carries its data with it.
	maxKey = 1024
)

// eagerly leaves a reduction over devices to whichever op needs it, since the next one may not.
var eagerly = spmd.Options{LeavePending: true}

// Call applies a custom op, or one of docs/ops.md by its name in tl, such as "sum" or "random.normal".
// The arguments are those of Lua: an [*Array] or a *tensor.Tensor, a tensor.DType or its name, a *mesh.Attr, any
// number, a string, a bool, nil, any slice for a list, and a map for the options. Under tracing the op is recorded.
// Otherwise Call returns once the results are computed, and leaves a reduction over devices pending.
func (c *Client) Call(ctx context.Context, name string, args ...any) (results []*Array, err error) {
	defer c.finish(name, &err)
	args = c.canonical(args)
	// The rare paths are functions of their own, on a copy of args, so that a known call keeps all this on the stack.
	var few [4]*Array
	arrays := appendArrays(few[:0], args)
	if c.traceFor(arrays) != nil || c.customs[name] != nil {
		return c.stageCall(ctx, name, slices.Clone(args)), nil
	}
	c.key = append(append(c.key[:0], name...), 0)
	c.key = appendKey(c.key, args)
	e := c.eager[string(c.key)]
	if e == nil || e.defaultBackend != c.backend {
		e = c.compileCall(ctx, string(c.key), name, slices.Clone(args))
	}
	return e.run(ctx, arrays), nil
}

// mustCall returns the first result of a built-in op.
func (c *Client) mustCall(ctx context.Context, name string, args ...any) *Array {
	results, err := c.Call(ctx, c.builtinName(name), args...)
	must(err)
	return results[0]
}

func (c *Client) stageCall(ctx context.Context, name string, args []any) []*Array {
	arrays := appendArrays(nil, args)
	return c.stageWith(ctx, name, arrays, eagerly, func(t *trace) []*graph.Value {
		return t.apply(name, args, t.values(arrays))
	})
}

func (c *Client) compileCall(ctx context.Context, key, name string, args []any) *Executable {
	arrays := appendArrays(nil, args)
	t := c.newTrace(graph.Origin{Op: name}) // With no position, since other lines will share it.
	e := t.recordCall(name, args, arrays).compileFor(ctx, arrays, eagerly)
	if len(c.eager) >= maxEagerPrograms { // Those in use are soon compiled again.
		clear(c.eager)
	}
	if len(key) <= maxKey {
		c.eager[key] = e
	}
	return e
}

// recordCall traces a program of one call, with parameters like the given arrays in place of those among args.
func (t *trace) recordCall(name string, args []any, like []*Array) *Computation {
	return t.record(like, func(params []*graph.Value) []*graph.Value { return t.apply(name, args, params) })
}

// apply adds a call to the trace, with the given values in place of the arrays among args.
func (t *trace) apply(name string, args []any, values []*graph.Value) []*graph.Value {
	if custom := t.client.customs[name]; custom != nil {
		return custom.apply(t, args, values)
	}
	def, err := op.Lookup(name)
	must(err)
	return def.Call(t.Builder, substitute(args, values)...)
}

// appendArrays lists the arrays among some arguments, in order. Those of a map are in the order of its keys.
func appendArrays(arrays []*Array, args []any) []*Array {
	for _, arg := range args {
		switch arg := arg.(type) {
		case *Array:
			arrays = append(arrays, arg)
		case []*Array:
			arrays = append(arrays, arg...)
		case []any:
			arrays = appendArrays(arrays, arg)
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(arg)) {
				arrays = appendArrays(arrays, []any{arg[key]})
			}
		}
	}
	return arrays
}

// substitute returns args with the given items in place of the arrays that [appendArrays] lists.
// For the args {a, 2, {b, c}} and the items x, y, z it returns {x, 2, {y, z}}.
func substitute[T any](args []any, items []T) []any {
	var replace func(arg any) any
	replace = func(arg any) any {
		switch arg := arg.(type) {
		case *Array:
			item := items[0]
			items = items[1:]
			return item
		case []*Array:
			return list.Map(arg, func(a *Array) any { return replace(a) })
		case []any:
			return list.Map(arg, replace)
		case map[string]any:
			replaced := make(map[string]any, len(arg))
			for _, key := range slices.Sorted(maps.Keys(arg)) {
				replaced[key] = replace(arg[key])
			}
			return replaced
		default:
			return arg
		}
	}
	return list.Map(args, replace)
}

// appendKey describes all that the program for a call depends on. It stops soon after maxKey bytes.
func appendKey(key []byte, args []any) []byte {
	for _, arg := range args {
		if len(key) > maxKey {
			break
		}
		switch arg := arg.(type) {
		case *Array:
			key = append(append(key, 'a'), arg.key...)
		case float64:
			key = binary.LittleEndian.AppendUint64(append(key, 'n'), math.Float64bits(arg))
		case string:
			key = strconv.AppendQuote(key, arg[:min(len(arg), maxKey)])
		case *mesh.Attr:
			key = append(append(key, 'd'), arg.String()...)
			key = append(key, ';')
		case []*Array:
			key = appendSignatures(append(key, '['), arg)
			key = append(key, ']')
		case []any:
			key = appendKey(append(key, '['), arg)
			key = append(key, ']')
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(arg)) {
				key = appendKey(append(key, '='), []any{name, arg[name]})
			}
			key = append(key, '}')
		default:
			key = fmt.Appendf(key, "%T %v;", arg, arg)
		}
	}
	return key
}

func appendSignatures(key []byte, arrays []*Array) []byte {
	for _, a := range arrays {
		key = append(key, a.key...)
	}
	return key
}
