package codegen

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// batchSize is how many positional values one OP_SETLIST stores, and the unit in which it counts.
const batchSize = 50

// constructor is a table that is being built. Positional values wait in the registers after it.
type constructor struct {
	table           int // its register
	positional      int // how many values so far
	hasComputedKeys bool
}

// table evaluates a constructor into a new register.
func (f *function) table(e *syntax.Table) int {
	fields, spread := cutSpread(e.Fields)
	c := &constructor{table: f.reserve(1)}
	create := f.emit(lua.OP_NEWTABLE, c.table, 0, 0)
	for _, field := range fields {
		f.keepZeroFixesInReach()
		if field.Key != nil {
			f.keyedField(c, field)
			continue
		}
		f.push(field.Value)
		c.positional++
		if c.positional%batchSize == 0 {
			f.storeBatch(c)
		}
	}
	f.storeBatch(c)
	if spread != nil {
		base := f.pushConstant(f.helpers.Spread)
		f.move(f.reserve(1), c.table)
		f.pushConstant(lua.LNumber(c.positional))
		f.pushMultiple(spread, all)
		f.finishCall(lua.OP_CALL, base, all, 0)
	}

	// Only now are the sizes known that the new table should have room for.
	arraySize := min(c.positional, bytecode.MaxB)
	hashSize := min(len(fields)-c.positional, bytecode.MaxB)
	if len(e.Fields) == 0 {
		hashSize = 1 // With no hint, the first string key allocates room for 32.
	}
	f.proto.Code[create] = uint32(bytecode.ABC(lua.OP_NEWTABLE, c.table, arraySize, hashSize))
	return c.table
}

// cutSpread takes off a last field that gives any number of values, such as the f() of {1, f()}.
func cutSpread(fields []syntax.Field) (rest []syntax.Field, spread syntax.Expr) {
	last := len(fields) - 1
	if last >= 0 && fields[last].Key == nil && syntax.IsMultiple(fields[last].Value) {
		return fields[:last], fields[last].Value
	}
	return fields, nil
}

func (f *function) keyedField(c *constructor, field syntax.Field) {
	c.hasComputedKeys = c.hasComputedKeys || !isString(field.Key)
	free := f.free
	key, value := f.operand(field.Key), f.operand(field.Value)
	f.line = field.Line
	f.setTable(c.table, field.Key, key, value)
	f.free = free
}

// storeBatch stores the positional values that are waiting.
func (f *function) storeBatch(c *constructor) {
	waiting := f.free - c.table - 1
	if waiting == 0 {
		return
	}
	batch := (c.positional-1)/batchSize + 1
	if batch <= bytecode.MaxB {
		f.emit(lua.OP_SETLIST, c.table, waiting, batch)
	} else { // It is too large for an operand, and takes the place of the next instruction.
		f.emit(lua.OP_SETLIST, c.table, waiting, 0)
		f.add(bytecode.Instruction(batch))
	}
	f.free = c.table + 1
	if c.hasComputedKeys {
		// The interpreter does not know that the list may have reached a sparse key. Spread does.
		f.callHelper(f.helpers.Spread, 0, c.table, f.constantOperand(lua.LNumber(c.positional)))
		f.free = c.table + 1
	}
}
