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

func bind(b *graph.Builder, signature string, args []any) *call {
	c := &call{b, map[string]any{}}
	positional, keys, _ := strings.Cut(strings.TrimSuffix(signature, "}"), "{")
	split := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }
	names := split(positional)
	for len(args) > 0 && args[len(args)-1] == nil {
		args = args[:len(args)-1]
	}
	if last := len(args) - 1; last >= 0 {
		given, isOptions := args[last].(options)
		items, isList := args[last].([]any)
		variadic := strings.Contains(positional, "...") && last >= len(names)-1
		if isOptions || isList && len(items) == 0 && (last == len(names) || variadic) {
			args = args[:last]
			c.bindOptions(given, split(keys))
		}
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

func (c *call) bindOptions(given options, known []string) {
	for _, key := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, key) {
			c.Fail("%w", spell.Unknown("option", key, known))
		}
		c.args[key] = given[key]
	}
}
