package guard

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
)

// A function that counts its own calls reads a value that differs each time, and yet does the same. We call
// such a counter or log a tally. These statements are recognised, for any variable or field n and any list t:
//
//	n = n + amount
//	n = (n or 0) + amount
//	t[#t + 1] = entry
//
// In each, what is read goes to a temporary register that only the store uses.

// countingStore returns the store that ends `n = n + 1`, if the site is its read of the place n.
func (s *site) countingStore(n place) (store *uint32, ok bool) {
	value := n.get()
	if value.Type() != lua.LTNumber && value != lua.LNil {
		return nil, false
	}
	sum, pc, ok := s.storeOfSum()
	if !ok {
		return nil, false
	}
	fn, i := s.frame.Fn, s.at(pc)
	switch i.Op() {
	case lua.OP_SETUPVAL:
		ok = i.A() == sum && n == partOf((*cell)(fn.Upvalues[i.B()]), contents)
	case lua.OP_SETGLOBAL:
		ok = i.A() == sum && n == fieldOf(fn.Env, fn.Proto.Constants[i.Bx()])
	default:
		ok = i.C() == sum && n == fieldOf(s.operand(i.A()), s.operand(i.B()))
	}
	return &s.code()[pc], ok
}

// appendingStore returns the store that ends `t[#t + 1] = entry`, if the site is its #t.
func (s *site) appendingStore(t *lua.LTable) (store *uint32, ok bool) {
	sum, pc, ok := s.storeOfSum()
	if !ok {
		return nil, false
	}
	add, i := s.at(s.pc+1), s.at(pc)
	addsOne := add.Op() == lua.OP_ADD && add.B() == s.A() && s.operand(add.C()) == lua.LNumber(1)
	return &s.code()[pc], addsOne && i.Op() == lua.OP_SETTABLE && i.B() == sum && s.operand(i.A()) == t
}

// storeOfSum follows the result of the site's instruction. If it is a term of a sum that a store uses, and nothing
// else does, it returns the register of the sum and the position of the store.
func (s *site) storeOfSum() (sum, store int, ok bool) {
	term, pc := s.A(), s.pc+1
	for isDefault(s.at(pc), term) {
		pc++
	}
	add, ok := s.findUse(pc, term, isSumWith)
	if !ok {
		return 0, 0, false
	}
	sum = s.at(add).A()
	store, ok = s.findUse(add+1, sum, isStoreWith)
	return sum, store, ok
}

// findUse returns the first instruction from pc on that uses a register in a certain way, if the register is a
// temporary and is not written before that. A temporary is used only once.
func (s *site) findUse(pc, register int, uses func(i bytecode.Instruction, register int) bool) (int, bool) {
	if s.isLocal(pc, register) {
		return 0, false
	}
	for ; pc < len(s.code()); pc++ {
		if uses(s.at(pc), register) {
			return pc, !s.isLocal(pc, register)
		}
		if s.at(pc).Writes(register) {
			break
		}
	}
	return 0, false
}

func isSumWith(i bytecode.Instruction, register int) bool {
	isSum := i.Op() == lua.OP_ADD || i.Op() == lua.OP_SUB
	return isSum && (i.B() == register || i.C() == register)
}

func (s *site) isLocal(pc, register int) bool {
	return bytecode.LocalName(s.frame.Fn.Proto, pc, register) != ""
}

// isDefault reports whether an instruction can be part of the `or 0` after a value in a register.
func isDefault(i bytecode.Instruction, register int) bool {
	switch i.Op() {
	case lua.OP_TEST, lua.OP_LOADK:
		return i.A() == register
	case lua.OP_EQ, lua.OP_JMP, lua.OP_NOP:
		return true
	}
	return false
}

// isStoreWith reports whether an instruction stores a register, or stores under it as the key.
func isStoreWith(i bytecode.Instruction, register int) bool {
	switch i.Op() {
	case lua.OP_SETUPVAL, lua.OP_SETGLOBAL:
		return i.A() == register
	case lua.OP_SETTABLE, lua.OP_SETTABLEKS:
		return i.B() == register || i.C() == register
	}
	return false
}
