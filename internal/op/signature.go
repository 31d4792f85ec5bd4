package op

import (
	"maps"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/spell"
)

// options is the last table of a call.
type options = map[string]any

// call holds the arguments of one call by name. Its methods convert them, or fail with the name.
type call struct {
	*graph.Builder
	args map[string]any
}

// bind gives each argument its name in a signature.
//
// With "x, axis?, {keepdims}", the arguments (t, {keepdims = true}) give x = t and keepdims = true, and no axis.
func bind(b *graph.Builder, signature string, args []any) *call {
	c := &call{b, map[string]any{}}
	positional, keys, _ := strings.Cut(strings.TrimSuffix(signature, "}"), "{")
	names := commaSeparated(positional)
	for len(args) > 0 && args[len(args)-1] == nil {
		args = args[:len(args)-1]
	}
	if endsInOptions(args, names) {
		given, _ := args[len(args)-1].(options)
		c.bindOptions(given, commaSeparated(keys))
		args = args[:len(args)-1]
	}
	for i, name := range names {
		if rest, ok := strings.CutSuffix(name, "..."); ok {
			c.args[rest] = args[min(i, len(args)):]
			return c
		}
		name, optional := strings.CutSuffix(name, "?")
		if i < len(args) && args[i] != nil {
			c.args[name] = args[i]
		} else if !optional {
			c.Fail("%s is missing; the arguments are (%s)", name, signature)
		}
	}
	if len(args) > len(names) {
		c.Fail("got %d arguments; the arguments are (%s)", len(args), signature)
	}
	return c
}

func commaSeparated(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// endsInOptions reports whether the last argument is the table of options. An empty Lua table arrives as a list, and
// counts as the options if no name is left for it.
func endsInOptions(args []any, names []string) bool {
	if len(args) == 0 {
		return false
	}
	last := len(args) - 1
	switch arg := args[last].(type) {
	case options:
		return true
	case []any:
		variadic := len(names) > 0 && strings.HasSuffix(names[len(names)-1], "...")
		noNameLeft := last == len(names) || variadic && last >= len(names)-1
		return len(arg) == 0 && noNameLeft
	default:
		return false
	}
}

func (c *call) bindOptions(given options, known []string) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, key) {
			c.Fail("%w", spell.Unknown("option", key, known))
		}
		c.args[key] = given[key]
	}
}
