package guard

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
)

// A function that counts its own calls reads a value that differs each time, and yet does the same. These
// statements are recognised in the bytecode, for any variable or field n and any list t:
//
//	n = n + 1
//	n = (n or 0) + 1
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
	fn, i := s.frame.Fn, bytecode.Instruction(s.code()[pc])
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
	add, i := bytecode.Instruction(s.code()[s.pc+1]), bytecode.Instruction(s.code()[pc])
	addsOne := add.Op() == lua.OP_ADD && s.operand(add.C()) == lua.LNumber(1)
	return &s.code()[pc], addsOne && i.Op() == lua.OP_SETTABLE && i.B() == sum && s.operand(i.A()) == t
}

// storeOfSum follows the result of the site's instruction. If a constant is added to it, and the sum is used by a
// store and by nothing else, it returns the register of the sum and the position of the store.
func (s *site) storeOfSum() (sum, store int, ok bool) {
	code, read := s.code(), s.A()
	pc := s.pc + 1
	for isDefault(bytecode.Instruction(code[pc]), read) {
		pc++
	}
	add := bytecode.Instruction(code[pc])
	addsConstant := (add.Op() == lua.OP_ADD || add.Op() == lua.OP_SUB) && add.B() == read && add.C() >= bytecode.Constant
	if !addsConstant || s.isLocal(pc, read) || s.isLocal(pc+1, add.A()) {
		return 0, 0, false
	}
	sum = add.A()
	for pc++; pc < len(code); pc++ {
		i := bytecode.Instruction(code[pc])
		if isStoreWith(i, sum) {
			return sum, pc, true
		}
		if i.Writes(sum) {
			break
		}
	}
	return 0, 0, false
}

func (s *site) isLocal(pc, register int) bool {
	return bytecode.LocalName(s.frame.Fn.Proto, pc, register) != ""
}

// isDefault reports whether an instruction can be part of the `or 0` after a value in a register.
func isDefault(i bytecode.Instruction, register int) bool {
	switch i.Op() {
	case lua.OP_TEST, lua.OP_LOADK:
		return i.A() == register
	case lua.OP_JMP:
		return i.Bx()-bytecode.MaxJump == 1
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
