package bindings

import (
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/reference"
)

// Lua drops the arguments that a function has no parameter for. This file makes them an error in all of tl: a
// builtin goes by its declaration in package reference, and a function of stdlib by its own parameters. Ops go by
// their signatures, in package op.

// withDeclaredArity returns f, but refusing more arguments than a name such as "Mesh:size" is declared with.
func withDeclaredArity(name string, f func(c call) int) func(c call) int {
	receivers := strings.Count(name, ":")
	return func(c call) int {
		if c.GetTop() > receivers {
			if parameters, fixed := reference.Parameters(name); fixed {
				c.refuseSurplus(receivers, parameters)
			}
		}
		return f(c)
	}
}

// withOwnArity returns a Lua function, but refusing more arguments than it has parameters. A name with a colon,
// such as "opt:update", is a method's. Given a module, it replaces each of its functions.
func (m *Module) withOwnArity(name string, value lua.LValue) lua.LValue {
	if module, ok := value.(*lua.LTable); ok {
		m.machine.BeforeChange(module)
		for _, key := range stringKeys(module) {
			module.RawSetString(key, m.withOwnArity(name+"."+key, module.RawGetString(key)))
		}
		return module
	}
	f, ok := value.(*lua.LFunction)
	if !ok || f.IsG || f.Proto.IsVarArg != 0 {
		return value
	}
	receivers := strings.Count(name, ":")
	parameters := parameterNames(f)[receivers:]
	return m.function(name, func(c call) int {
		c.refuseSurplus(receivers, parameters)
		c.Insert(f, 1)
		c.Call(c.GetTop()-1, lua.MultRet)
		return c.GetTop()
	}, f)
}

func parameterNames(f *lua.LFunction) []string {
	return list.Map(f.Proto.DbgLocals[:f.Proto.NumParameters], func(local *lua.DbgLocalInfo) string {
		return local.Name
	})
}

const byFirstArgument = ". It differentiates by the first argument of f, so put several tensors in a table"

// adviceOnSurplus is for the functions whose twins in JAX take more.
var adviceOnSurplus = map[string]string{"grad": byFirstArgument, "value_and_grad": byFirstArgument}

// refuseSurplus fails if anything but nil follows the arguments that the receivers and the parameters take.
func (c call) refuseSurplus(receivers int, parameters []string) {
	for position := receivers + len(parameters) + 1; position <= c.GetTop(); position++ {
		if c.Get(position) == lua.LNil {
			continue
		}
		if receivers == 0 && c.calledWithColon() {
			c.fail("call it with a dot, not a colon")
		}
		takes := "no arguments"
		if len(parameters) > 0 {
			takes = fmt.Sprintf("only (%s)", strings.Join(parameters, ", "))
		}
		surplus := c.describe(c.Get(position))
		c.fail("too many arguments: it takes %s, and was also given %s%s", takes, surplus, adviceOnSurplus[c.name])
	}
}

// calledWithColon reports whether the first argument is a table that the function is in.
func (c call) calledWithColon() bool {
	owner, isTable := c.Get(1).(*lua.LTable)
	member := c.name[strings.LastIndex(c.name, ".")+1:]
	return isTable && owner.RawGetString(member).Type() == lua.LTFunction
}

// takes is the helper that says whether a function has room for a number of arguments, so that stdlib offers
// a callback no more. It looks through wrappers such as tl.checkpoint's, which keep the function that they call.
func takes(c call) int {
	f, ok := c.Get(1).(*lua.LFunction)
	for ok && f.IsG && len(f.Upvalues) > 0 {
		f, ok = f.Upvalues[0].Value().(*lua.LFunction)
	}
	hasFixedParameters := ok && !f.IsG && f.Proto.IsVarArg == 0
	return c.push(!hasFixedParameters || int(f.Proto.NumParameters) >= c.CheckInt(2))
}
