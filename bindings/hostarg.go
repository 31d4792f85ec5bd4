package bindings

import (
	"fmt"
	"math/big"
	"reflect"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// hostTypes names the types that a host's function may take, other than by their kind.
var hostTypes = map[reflect.Type]string{
	reflect.TypeFor[*tensor.Tensor](): "a tensor",
	reflect.TypeFor[*client.Array]():  "a tensor",
	reflect.TypeFor[*mesh.Mesh]():     "a mesh",
	reflect.TypeFor[*mesh.Attr]():     "a dist-attr",
	reflect.TypeFor[*report.Report](): "a report",
	reflect.TypeFor[tensor.DType]():   `a dtype, such as "f32"`,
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
	case depth == maxDepth: // The type contains itself.
	case t.Kind() == reflect.Slice && wanted(t.Elem(), depth+1) != "":
		return "a list"
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String && wanted(t.Elem(), depth+1) != "":
		return "a table with string keys"
	}
	return ""
}

// assign stores a result of toGo in a Go variable, of a type that wanted accepts. Errors call it name.
func (c call) assign(to reflect.Value, value any, name string) {
	if !c.tryAssign(to, value, name) {
		input{c, name, c.toLua(value)}.wrong(wanted(to.Type(), 0))
	}
}

func (c call) tryAssign(to reflect.Value, value any, name string) bool {
	t, kind := to.Type(), to.Kind()
	_, isArray := value.(*client.Array)
	switch {
	case value == nil:
		return kind == reflect.Interface || kind == reflect.Slice || kind == reflect.Map
	case kind == reflect.Interface, isArray && t == reflect.TypeFor[*tensor.Tensor]():
		if exported := c.export(value); exported != nil {
			to.Set(reflect.ValueOf(exported))
		}
		return true
	case t == reflect.TypeFor[tensor.DType]():
		text, _ := value.(string)
		dtype, isKnown := tensor.Lua.Lookup(text)
		return isKnown && setIfFits(to, dtype)
	case kind == reflect.Pointer:
		return setIfFits(to, toPublic(value))
	}
	switch value := value.(type) {
	case float64:
		if to.CanFloat() {
			to.SetFloat(value)
			return true
		}
		isWhole := value == float64(int64(value))
		return isWhole && setInteger(to, big.NewInt(int64(value)))
	case *big.Int:
		return setInteger(to, value)
	case bool:
		return kind == reflect.Bool && setIfFits(to, value)
	case string:
		return (kind == reflect.String || t == reflect.TypeFor[[]byte]()) && setIfFits(to, value)
	case []any:
		if kind == reflect.Slice {
			c.assignList(to, value, name)
			return true
		}
		return len(value) == 0 && c.tryAssign(to, map[string]any{}, name) // An empty table is a map too.
	case map[string]any:
		if kind == reflect.Map {
			c.assignMap(to, value, name)
			return true
		}
	}
	return false
}

func setIfFits(to reflect.Value, value any) bool {
	v := reflect.ValueOf(value)
	fits := v.IsValid() && v.CanConvert(to.Type())
	if fits {
		to.Set(v.Convert(to.Type()))
	}
	return fits
}

func setInteger(to reflect.Value, n *big.Int) bool {
	switch {
	case to.CanInt() && n.IsInt64() && !to.OverflowInt(n.Int64()):
		to.SetInt(n.Int64())
	case to.CanUint() && n.IsUint64() && !to.OverflowUint(n.Uint64()):
		to.SetUint(n.Uint64())
	default:
		return false
	}
	return true
}

func (c call) assignList(to reflect.Value, items []any, name string) {
	to.Set(reflect.MakeSlice(to.Type(), len(items), len(items)))
	each := "each entry of " + name
	for i, item := range items {
		c.assign(to.Index(i), item, each)
	}
}

func (c call) assignMap(to reflect.Value, fields map[string]any, name string) {
	t := to.Type()
	to.Set(reflect.MakeMapWithSize(t, len(fields)))
	for key, field := range fields {
		element := reflect.New(t.Elem()).Elem()
		c.assign(element, field, fmt.Sprintf("%q of %s", key, name))
		to.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), element)
	}
}
