package graph

import (
	"fmt"
	"strconv"
	"strings"
)

// Origin is the call in a script that a node came from. It survives every pass.
type Origin struct {
	File string
	Line int
	// Scope names the part of the program that the call is in, such as "attention/norm". It may be empty.
	Scope string
	// Op is the name that the script called.
	Op string
	// Call numbers the calls of a program, since a line may make several.
	Call uint32
	// Backward marks a node that computes the gradient of that call.
	Backward bool
	// Repeated marks one that does the work of the call again, for the gradient of a checkpoint.
	Repeated bool
	// Transposed marks one that the debug information of an imported program puts in a gradient. Only reports heed it,
	// so that no figure depends on that information.
	Transposed bool
}

// Where returns "file:line", or "" when the call came from no script.
func (o Origin) Where() string {
	if o.File == "" {
		return ""
	}
	return o.File + ":" + strconv.Itoa(o.Line)
}

// InGradient reports whether the node computes a gradient: one that tlua took, or one that an imported program has.
func (o Origin) InGradient() bool { return o.Backward || o.Transposed }

// SameWork reports whether both come from one call and one phase of it: forward, backward or recomputed.
// Their files and lines may differ.
func (o Origin) SameWork(other Origin) bool {
	return o.Call == other.Call && o.Backward == other.Backward && o.Repeated == other.Repeated
}

// NestedScope joins two scopes, either of which may be empty. A function that calls itself stays in one scope:
// "a/b" and "c" give "a/b/c", but "a/b" and "b" give "a/b".
func NestedScope(outer, inner string) string {
	switch {
	case outer == "":
		return inner
	case inner == "" || outer == inner || strings.HasSuffix(outer, "/"+inner):
		return outer
	}
	return outer + "/" + inner
}

// Error is a fault in a program or its input.
type Error struct {
	Origin Origin
	Err    error
}

func (e *Error) Error() string {
	text := e.Err.Error()
	if e.Origin.Op != "" {
		text = e.Origin.Op + ": " + text
	}
	if e.Origin.File != "" {
		text = e.Origin.Where() + ": " + text
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// Fail abandons the graph being built, blaming the current call.
func (b *Builder) Fail(format string, args ...any) {
	panic(&Error{b.Origin, fmt.Errorf(format, args...)})
}

// Catch is deferred by a function that builds graphs, to return a failure as its error.
// Other panics go on, among them the errors of a Lua function that is being traced.
func Catch(err *error) {
	switch failure := recover().(type) {
	case nil:
	case *Error:
		*err = failure
	default:
		panic(failure)
	}
}
