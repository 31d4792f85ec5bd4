package codegen

import (
	"slices"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/bytecode"
	"github.com/tlua/tlua/internal/luavm/syntax"
)

// jumpIf emits the jumps taken when e has the given truth. Otherwise control falls through.
func (f *function) jumpIf(e syntax.Expr, truth bool) []int {
	f.descend()
	free := f.free
	defer func() {
		f.free = free
		f.depth--
	}()
	switch e := e.(type) {
	case *syntax.Constant:
		if lua.LVAsBool(luaValue(e)) == truth {
			return []int{f.jump()}
		}
		return nil
	case *syntax.Unary:
		if e.Operator == "not" {
			return f.jumpIf(e.Operand, !truth)
		}
	case *syntax.Binary:
		switch e.Operator {
		case "and", "or":
			decisive := e.Operator == "or" // The truth of the left side that settles the whole.
			early := f.jumpIf(e.Left, decisive)
			late := f.jumpIf(e.Right, truth)
			if decisive == truth {
				return append(early, late...)
			}
			f.patchToHere(early...)
			return late
		case "==", "~=", "<", "<=", ">", ">=":
			return f.compare(e, truth)
		}
	}
	f.markTested(e, bytecode.OnlyTested)
	return f.test(e, f.register(e), truth)
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// test is jumpIf for an e that is already in a register.
func (f *function) test(e syntax.Expr, register int, truth bool) []int {
	if !f.mayBe(userdata, e) {
		return []int{f.plainTest(register, truth)}
	}
	if !truth {
		return []int{f.plainTest(register, false), f.probe(register, Probe{Question: IsFalse}, true)}
	}
	falseUserdata := f.probe(register, Probe{Question: IsFalse}, true)
	whenTrue := f.plainTest(register, true)
	f.patchToHere(falseUserdata)
	return []int{whenTrue}
}

// plainTest takes all but nil and false as true.
func (f *function) plainTest(register int, truth bool) int {
	f.emit(lua.OP_TEST, register, 0, bit(truth))
	return f.jump()
}

// compare is jumpIf for a comparison.
func (f *function) compare(e *syntax.Binary, truth bool) []int {
	left, right := f.operand(e.Left), f.operand(e.Right)
	f.line = e.Line
	switch e.Operator {
	case "==":
		return f.jumpIfEqual(e, left, right, truth)
	case "~=":
		return f.jumpIfEqual(e, left, right, !truth)
	case "<":
		f.emit(lua.OP_LT, bit(truth), left, right)
	case "<=":
		f.emit(lua.OP_LE, bit(truth), left, right)
	case ">":
		f.emit(lua.OP_LT, bit(truth), right, left)
	case ">=":
		f.emit(lua.OP_LE, bit(truth), right, left)
	}
	return []int{f.jump()}
}

// jumpIfEqual compares the two sides of e, which are already evaluated. They are equal if the interpreter
// says so, or if one is a userdata that says so of the other.
func (f *function) jumpIfEqual(e *syntax.Binary, left, right int, truth bool) []int {
	checks := []func(truth bool) int{func(truth bool) int {
		f.emit(lua.OP_EQ, bit(truth), left, right)
		return f.jump()
	}}
	ask := func(subject, other int) {
		checks = append(checks, func(truth bool) int { return f.probe(subject, Probe{Equals, other}, truth) })
	}
	if f.mayBe(userdata, e.Left) && f.mayBe(numberOrBoolean, e.Right) {
		ask(left, right)
	}
	if f.mayBe(userdata, e.Right) && f.mayBe(numberOrBoolean, e.Left) {
		ask(right, left)
	}

	// As for `a or b or c`: any check may find them equal, and only the last finds that they are not.
	var whenEqual []int
	last := len(checks) - 1
	for _, check := range checks[:last] {
		whenEqual = append(whenEqual, check(true))
	}
	final := checks[last](truth)
	if truth {
		return append(whenEqual, final)
	}
	f.patchToHere(whenEqual...)
	return []int{final}
}

// boolean evaluates a comparison or a `not` into dest.
func (f *function) boolean(e syntax.Expr, dest int) int {
	whenTrue := f.jumpIf(e, true)
	f.emit(lua.OP_LOADBOOL, dest, 0, 1) // false, and skip the next
	f.patchToHere(whenTrue...)
	f.emit(lua.OP_LOADBOOL, dest, 1, 0)
	return dest
}

// conjunction evaluates `and` into a new register.
func (f *function) conjunction(e *syntax.Binary) int {
	f.markTested(e.Left, bytecode.OnlyTested)
	result := f.push(e.Left)
	done := f.test(e.Left, result, false)
	f.into(e.Right, result)
	f.patchToHere(done...)
	return result
}

// disjunction evaluates a chain of `or` into a new register.
func (f *function) disjunction(e *syntax.Binary) int {
	alternatives := []syntax.Expr{e.Right}
	for ; as(e.Left, "or") != nil; e = as(e.Left, "or") {
		alternatives = append(alternatives, as(e.Left, "or").Right)
	}
	alternatives = append(alternatives, e.Left)
	slices.Reverse(alternatives)

	result, last := f.free, len(alternatives)-1
	var done []int
	for i, alternative := range alternatives[:last] {
		if guarded := as(alternative, "and"); guarded != nil {
			done = append(done, f.choice(guarded.Left, guarded.Right, alternatives[i+1])...)
		} else {
			f.markTested(alternative, bytecode.TestedAndKept)
			done = append(done, f.test(alternative, f.push(alternative), true)...)
		}
		f.free = result
	}
	f.push(alternatives[last])
	f.patchToHere(done...)
	return result
}

// choice evaluates the start of `guard and chosen or otherwise` into a new register, and returns the jumps
// that are taken when chosen is the result.
//
// As a value this is Lua's conditional expression, as in `is_tensor(x) and x or tensor(x)`, so a chosen
// userdata is the result even if it counts as false. Two forms read as logic instead:
//
//	late and converged or step > 100    otherwise is a Lua boolean, so converged is tested
//	small and converged or tired        an error, if small is a userdata that counts as true and converged as false
func (f *function) choice(guard, chosen, otherwise syntax.Expr) []int {
	isLogic := isBoolean(otherwise)
	mayBeAmbiguous := !isLogic && f.mayBe(userdata, guard) && f.mayBe(userdata, chosen)
	result := f.free
	var toOtherwise, done []int
	if mayBeAmbiguous {
		f.markTested(guard, bytecode.OnlyTested)
		guardValue := f.register(guard)
		toOtherwise = f.test(guard, guardValue, false)
		value := f.push(chosen)
		toOtherwise = append(toOtherwise, f.probe(value, Probe{IsFalseChoice, guardValue}, true))
		f.move(result, value)
	} else {
		toOtherwise = f.jumpIf(guard, false)
		f.push(chosen)
	}
	if isLogic {
		done = f.test(chosen, result, true)
	} else {
		done = []int{f.plainTest(result, true)}
	}
	f.patchToHere(toOtherwise...)
	return done
}

// isBoolean reports whether e is a comparison or a `not`.
func isBoolean(e syntax.Expr) bool {
	switch e := e.(type) {
	case *syntax.Unary:
		return e.Operator == "not"
	case *syntax.Binary:
		return slices.Contains([]string{"==", "~=", "<", "<=", ">", ">="}, e.Operator)
	}
	return false
}
