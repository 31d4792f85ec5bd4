package bindings

import (
	"image"
	"math/big"
	"reflect"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/tables"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxExact is the largest of the run of whole numbers that Lua can hold.
const maxExact = 1 << 53

// fromHost converts a host's value. Unlike toLua, it takes nothing on trust.
func (c call) fromHost(value any) lua.LValue {
	budget := maxEntries
	return c.fromHostWithin(value, 0, &budget)
}

func (c call) fromHostWithin(value any, depth int, budget *int) lua.LValue {
	v := reflect.ValueOf(value)
	mayBeNil := v.Kind() == reflect.Pointer || v.Kind() == reflect.Func
	if value == nil || mayBeNil && v.IsNil() {
		return lua.LNil
	}
	switch value := value.(type) {
	case *client.Array, *mesh.Mesh, *mesh.Attr:
		return c.toLua(value)
	case *report.Report:
		return c.toLua(value.Prediction())
	case *tensor.Tensor:
		a, err := c.client.Put(value)
		c.check(err)
		return c.toLua(a)
	case tensor.Tensor:
		return c.fromHost(&value)
	case image.Image:
		return c.fromConverted(tensor.FromImage(value))
	case tensor.Matrix:
		return c.fromConverted(tensor.FromMatrix(value))
	case tensor.DType:
		return lua.LString(value.String())
	case []byte:
		return c.fromHost(string(value))
	case handle:
		if value.owner != c.Module {
			c.fail("%v of one runtime cannot be used in another", value)
		}
		if snapshot := c.machine.Snapshot(); snapshot != nil && value.isFromSetup {
			snapshot.Include(value.value)
		}
		return value.value
	}
	switch kind := v.Kind(); {
	case v.CanInt() && (v.Int() > maxExact || v.Int() < -maxExact):
		return c.integer(big.NewInt(v.Int()))
	case v.CanUint() && v.Uint() > maxExact:
		return c.integer(new(big.Int).SetUint64(v.Uint()))
	case v.CanInt() || v.CanUint() || v.CanFloat() || kind == reflect.Bool || kind == reflect.String:
		return c.toLua(value)
	case kind == reflect.Func:
		return c.hostFunction(v)
	case kind == reflect.Slice || kind == reflect.Array:
		c.checkSize(depth, budget, v.Len())
		return c.keepingLength(c.listOf(v, c.fromHostAt(depth+1, budget)), v.Len())
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		c.checkSize(depth, budget, v.Len())
		return c.mapOf(v, c.fromHostAt(depth+1, budget))
	case kind == reflect.Map:
		c.fail("the keys of a map must be strings, got a Go %v", v.Type())
	}
	c.fail("a Go %T has no form in Lua; use numbers, strings, tensors, slices, maps and functions", value)
	return nil
}

func (c call) fromConverted(x *tensor.Tensor, err error) lua.LValue {
	c.check(err)
	return c.fromHost(x)
}

func (c call) fromHostAt(depth int, budget *int) func(any) lua.LValue {
	return func(item any) lua.LValue { return c.fromHostWithin(item, depth, budget) }
}

// keepingLength replaces a nil at the end of a list by tl.json.null, since nothing else would mark its place.
func (c call) keepingLength(table *lua.LTable, length int) *lua.LTable {
	if length > 0 && tables.At(table, length) == lua.LNil {
		table.RawSetInt(length, c.null)
	}
	return table
}

// toHost converts a Lua value for a host that has not said what it wants.
func (c call) toHost(v lua.LValue) any { return c.export(c.toGo(v)) }

// export replaces the module's own types in a result of toGo by those that hosts know.
func (c call) export(value any) any {
	switch value := value.(type) {
	case nil, bool, float64, string:
		return value
	case *client.Array:
		return c.fetch(value)
	case jsonNull:
		return nil
	case *big.Int:
		if value.IsInt64() {
			return value.Int64()
		}
		return value.Uint64()
	case []any:
		return list.Map(value, c.export)
	case map[string]any:
		for key, field := range value {
			value[key] = c.export(field)
		}
		return value
	}
	if public := toPublic(value); public != nil {
		return public
	}
	return handle{owner: c.Module, value: c.toLua(value), isFromSetup: c.machine.Snapshot() == nil}
}

// toPublic returns a value of the module's as hosts know it, or nil if they do not.
func toPublic(value any) any {
	switch value := value.(type) {
	case *client.Array, *mesh.Mesh, *mesh.Attr:
		return value
	case *report.Prediction:
		return report.New(value)
	case *report.Serving:
		return value
	}
	return nil
}
