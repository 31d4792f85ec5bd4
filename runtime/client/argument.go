package client

import (
	"math/big"
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// canonical returns the arguments of a call in the few types that ops know.
func (c *Client) canonical(args []any) []any {
	if !slices.ContainsFunc(args, needsConversion) {
		return args
	}
	return list.Map(args, c.converted)
}

func needsConversion(arg any) bool {
	switch arg := arg.(type) {
	case nil, *Array, float64, int, bool, string, []*Array, []int:
		return false
	case *tensor.Tensor:
		return true
	case []any:
		return slices.ContainsFunc(arg, needsConversion)
	case map[string]any:
		for _, option := range arg {
			if needsConversion(option) {
				return true
			}
		}
		return false
	}
	v := reflect.ValueOf(arg)
	switch v.Kind() {
	case reflect.Bool, reflect.String, reflect.Slice, reflect.Array:
		return true
	case reflect.Map:
		return v.Type().Key().Kind() == reflect.String
	}
	return v.CanInt() || v.CanUint() || v.CanFloat()
}

func (c *Client) converted(arg any) any {
	if !needsConversion(arg) {
		return arg
	}
	switch arg := arg.(type) {
	case tensor.DType:
		return arg.String()
	case tensor.Shape:
		return []int(arg)
	case *tensor.Tensor:
		a, err := c.Put(arg)
		must(err)
		return a
	}
	switch v := reflect.ValueOf(arg); {
	case v.CanInt():
		return wholeNumber(big.NewInt(v.Int()))
	case v.CanUint():
		return wholeNumber(new(big.Int).SetUint64(v.Uint()))
	case v.CanFloat():
		return v.Float()
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.Kind() == reflect.String:
		return v.String()
	case v.Kind() == reflect.Map:
		options := make(map[string]any, v.Len())
		for key, value := range v.Seq2() {
			options[key.String()] = c.converted(value.Interface())
		}
		return options
	default:
		return list.Map(list.Range(0, v.Len()), func(i int) any { return c.converted(v.Index(i).Interface()) })
	}
}

// wholeNumber returns an int if a float64 holds n exactly, since ops compute with numbers as those.
func wholeNumber(n *big.Int) any {
	const exactBits = 53
	if n.BitLen() > exactBits {
		return n
	}
	return int(n.Int64())
}
