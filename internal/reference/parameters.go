package reference

import (
	"strings"
	"sync"
)

// Parameters returns the names that a builtin such as "tl.save" or "Mesh:size" is declared with. A method's
// receiver is not among them. Fixed is false if the builtin takes any number of arguments, or is not declared.
func Parameters(name string) (parameters []string, fixed bool) {
	parameters, fixed = fixedParameters()[name]
	return parameters, fixed
}

// fixedParameters reads only the heads of the declarations, since every program waits for it.
var fixedParameters = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(declarations()) {
		head, isFunction := strings.CutPrefix(line, "function ")
		if !isFunction || strings.Contains(head, "...") {
			continue
		}
		head, _, _ = strings.Cut(head, ")")
		name, parameters, _ := strings.Cut(head, "(")
		all[name] = words(parameters)
	}
	return all
})
