package bindings

import (
	"cmp"
	"fmt"
	"math/big"
	"reflect"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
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
	if kind := v.Kind(); value == nil || (kind == reflect.Pointer || kind == reflect.Func) && v.IsNil() {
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
	case []byte:
		return c.fromHost(string(value))
	case handle:
		if value.owner != c.Module {
			c.fail("%v of one runtime cannot be used in another", value)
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
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
		c.checkSize(depth, budget, v.Len())
		return c.tableFromHost(v, func(item reflect.Value) lua.LValue { return c.fromHostWithin(item.Interface(), depth+1, budget) })
	}
	c.fail("a Go %T has no form in Lua; use numbers, strings, tensors, slices, maps and functions", value)
	return nil
}

func (c call) tableFromHost(v reflect.Value, convert func(reflect.Value) lua.LValue) *lua.LTable {
	if v.Kind() != reflect.Map {
		table := c.CreateTable(v.Len(), 0)
		for i := range v.Len() {
			table.RawSetInt(i+1, convert(v.Index(i)))
		}
		return table
	}
	if v.Type().Key().Kind() != reflect.String {
		c.fail("the keys of a map must be strings, got a Go %v", v.Type())
	}
	table, keys := c.CreateTable(0, v.Len()+1), v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	for _, key := range keys {
		table.RawSetString(key.String(), convert(v.MapIndex(key)))
	}
	return table
}

// toHost converts a Lua value for a host that has not said what it wants.
func (c call) toHost(v lua.LValue) any { return c.release(c.toGo(v)) }

// release replaces what a result of toGo holds of the module's own.
func (c call) release(value any) any {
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
		return list.Map(value, c.release)
	case map[string]any:
		for key, field := range value {
			value[key] = c.release(field)
		}
		return value
	}
	if public := toPublic(value); public != nil {
		return public
	}
	return handle{c.Module, c.toLua(value)}
}

// toPublic returns a value of the module's as hosts know it, or nil if they do not.
func toPublic(value any) any {
	switch value := value.(type) {
	case *client.Array, *mesh.Mesh, *mesh.Attr:
		return value
	case *report.Prediction:
		return report.New(value)
	}
	return nil
}

// hostTypes names the types that a host's function may take, other than by their kind.
var hostTypes = map[reflect.Type]string{
	reflect.TypeFor[*tensor.Tensor](): "a tensor",
	reflect.TypeFor[*client.Array]():  "a tensor",
	reflect.TypeFor[*mesh.Mesh]():     "a mesh",
	reflect.TypeFor[*mesh.Attr]():     "a dist-attr",
	reflect.TypeFor[*report.Report](): "a report",
	reflect.TypeFor[[]byte]():         "a string",
	reflect.TypeFor[any]():            "anything",
}

// wanted says what Lua must give for a Go type. It returns "" for a type that nothing converts to.
func wanted(t reflect.Type, depth int) string {
	switch zero := reflect.Zero(t); {
	case hostTypes[t] != "":
		return hostTypes[t]
	case zero.CanInt() || zero.CanUint():
		return fmt.Sprintf("a whole number that fits a Go %v", t.Kind())
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case depth == maxDepth:
	case t.Kind() == reflect.Slice && wanted(t.Elem(), depth+1) != "":
		return "a list"
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String && wanted(t.Elem(), depth+1) != "":
		return "a table with string keys"
	}
	return ""
}

// assign stores a result of toGo in a Go variable, of a type that wanted accepts.
func (c call) assign(to reflect.Value, value any, name string) {
	t := to.Type()
	n, isNumber := value.(float64)
	items, isList := value.([]any)
	fields, isMap := value.(map[string]any)
	_, isArray := value.(*client.Array)
	text, isText := value.(string)
	large, isLarge := value.(*big.Int)
	switch kind, whole := t.Kind(), isNumber && n == float64(int64(n)); {
	case value == nil && (kind == reflect.Interface || kind == reflect.Slice || kind == reflect.Map):
	case kind == reflect.Interface, isArray && t == reflect.TypeFor[*tensor.Tensor]():
		to.Set(reflect.ValueOf(c.release(value)))
	case kind == reflect.Pointer && t == reflect.TypeOf(toPublic(value)):
		to.Set(reflect.ValueOf(toPublic(value)))
	case whole && to.CanInt() && !to.OverflowInt(int64(n)):
		to.SetInt(int64(n))
	case whole && to.CanUint() && n >= 0 && !to.OverflowUint(uint64(n)):
		to.SetUint(uint64(n))
	case isLarge && to.CanInt() && large.IsInt64() && !to.OverflowInt(large.Int64()):
		to.SetInt(large.Int64())
	case isLarge && to.CanUint() && large.IsUint64() && !to.OverflowUint(large.Uint64()):
		to.SetUint(large.Uint64())
	case isNumber && to.CanFloat():
		to.SetFloat(n)
	case isText && kind == reflect.String:
		to.SetString(text)
	case isText && t == reflect.TypeFor[[]byte]():
		to.SetBytes([]byte(text))
	case kind == reflect.Bool && (value == true || value == false):
		to.SetBool(value == true)
	case isList && kind == reflect.Slice:
		to.Set(reflect.MakeSlice(t, len(items), len(items)))
		each := "each entry of " + name
		for i, item := range items {
			c.assign(to.Index(i), item, each)
		}
	case (isMap || isList && len(items) == 0) && kind == reflect.Map:
		to.Set(reflect.MakeMapWithSize(t, len(fields)))
		for key, field := range fields {
			element := reflect.New(t.Elem()).Elem()
			c.assign(element, field, fmt.Sprintf("%q of %s", key, name))
			to.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), element)
		}
	default:
		input{c, name, c.toLua(value)}.wrong(wanted(t, 0))
	}
}
