package tests

import (
	"regexp"
	"slices"
	"testing"
)

// anyValueIsValid matches "FUNCTION PLACE" for the places that rightly take a value of any type.
var anyValueIsValid = []*regexp.Regexp{
	// What is not a tensor goes to the user's own function, or comes back from it, as it is.
	regexp.MustCompile(`^(argument of|result in) (jit|checkpoint|scan|shard_map|vmap) `),
	regexp.MustCompile(`^(argument of|result in) (grad|value_and_grad|jacobian|hessian) `),
	regexp.MustCompile(`^(tl.(measure|trace|scan) argument.2|tl.while_loop argument.3|tl.cond argument.4)`),
	regexp.MustCompile(`^Builder:build argument.[23]`),
	// A tree may have any leaves.
	regexp.MustCompile(`^tl.tree.`),
	// Parameters may share their table with those of the user's own layers.
	regexp.MustCompile(`^(tl.nn.\w+|Model.\w+|Lora.(attach|merge)) argument.1.*unknown$`),
	// A model is a table, to which its user may add.
	regexp.MustCompile(`^tl.models.save argument.2.unknown$`),
	// These show any value as text.
	regexp.MustCompile(`^(tl.help argument.1|ProgressBar:update argument.3)$`),
	// These hand any value on to print, or to a function.
	regexp.MustCompile(`^(tl.debug.print argument.1|tl.(debug.callback|profile) argument.2)$`),
	// An optimiser keeps nothing in itself.
	regexp.MustCompile(`^Optimiser:\w+ argument.1$`),
}

// TestNoArgumentIsIgnored puts a value that means nothing in each argument and option of a valid call, and adds
// an unknown key to each table. A function that does not fail has not looked.
func TestNoArgumentIsIgnored(t *testing.T) {
	rt, names := openMisuse(t)
	for _, name := range names {
		results, err := rt.Call(t.Context(), "ignored_places", name)
		must(t, err)
		places, _ := results[0].([]any)
		for _, place := range places {
			isExcused := func(excuse *regexp.Regexp) bool { return excuse.MatchString(name + " " + place.(string)) }
			if !slices.ContainsFunc(anyValueIsValid, isExcused) {
				t.Errorf("%s ignores %s", name, place)
			}
		}
	}
}
