package guard

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/tables"
)

// A traced function is handed copies of the tables among its arguments, with traced tensors in them. What it writes to
// a copy must reach the original.

// original is the table of the caller's that a copy stands for, and the way there.
type original struct {
	table *lua.LTable
	// It is a field of the original of parent or, if that is nil, a root.
	parent, key lua.LValue
	root        int
}

func (r *Recording) noteCopy(duplicate *lua.LTable, of original) {
	r.copies[duplicate] = of
	for key, value := range tables.All(duplicate) {
		child, isCopied := value.(*lua.LTable)
		if source, ok := fieldOf(of.table, key).get().(*lua.LTable); ok && isCopied && child != source {
			r.noteCopy(child, original{table: source, parent: duplicate, key: key})
		}
	}
}

// reach has the guard find the original of a copy, and returns that.
func (r *Recording) reach(duplicate lua.LValue) *lua.LTable {
	of := r.copies[duplicate]
	switch {
	case r.seen[partOf(duplicate, itself)]:
	case of.parent == nil:
		r.readRoot(of.root)
	default:
		r.add(r.symbolic(fieldOf(r.reach(of.parent), of.key)), r.expect(of.table))
	}
	r.seen[partOf(duplicate, itself)] = true
	return of.table
}
