package bindings

import (
	"maps"
	"slices"
	"weak"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/tokenizer"
	"github.com/tlua/tlua/runtime/client"
)

// isolation is tl's part in the snapshot to which a pool takes a runtime back after each call.
//
// Two things outlast a rollback, since a call would be slow without them. One is what stdlib makes on first use, which
// is made apart from the call's changes. The other is the programs of jitted functions, whose guards tell when they
// apply.
type isolation struct {
	*Module
	// unfilled has the functions that are to be called before the snapshot.
	unfilled        []weak.Pointer[lua.LFunction]
	restoreSettings func()
	// chips is the revision of the catalog at the snapshot.
	chips int
	// traced has the lasting jitted functions that calls have added programs to.
	traced map[*jitted]bool
	// hasPrivatePrograms says that some of those must not outlast the running call.
	hasPrivatePrograms bool
}

func (i *isolation) Save() (roots []lua.LValue, rollBack func()) {
	i.fillAll()
	i.restoreSettings = i.client.SaveSettings()
	i.chips = i.client.Catalog().Revision()
	i.traced = map[*jitted]bool{}

	roots = append(i.watched(), i.tl, i.helpers, i.null)
	roots = slices.AppendSeq(roots, maps.Values(i.loaded))
	for _, metatable := range i.classes {
		roots = append(roots, metatable)
	}
	opResults := map[*customOp]*forest{}
	for _, o := range i.customs {
		roots = append(roots, o.self)
		opResults[o] = o.results
	}

	lastReport, lastProfile, pricesInLua := i.lastReport, i.lastProfile, i.pricesInLua
	return roots, func() {
		i.restoreSettings()
		i.lastReport, i.lastProfile, i.pricesInLua = lastReport, lastProfile, pricesInLua
		for name, o := range i.customs {
			o.results = opResults[o]
			if _, isDefined := i.client.LookupOp(name); !isDefined {
				delete(i.customs, name)
			}
		}
		if i.hasPrivatePrograms {
			i.dropPrograms(func(p *program) bool { return p.isPrivate })
			i.hasPrivatePrograms = false
		}
	}
}

func (i *isolation) Protect(value any) (inside []lua.LValue) {
	switch value := value.(type) {
	case *client.Array:
		value.Protect()
	case *jitted:
		for _, p := range value.programs {
			inside = append(inside, p.objects()...)
		}
	case *computation:
		inside = append(value.results.objects(), value.fixed...)
	case *executable:
		inside = i.Protect(value.source)
	case *shardingPlan:
		inside = []lua.LValue{value.fields, value.f}
	}
	return inside
}

// noteProgram decides whether later calls may use a program that the running one has traced. They may not if it would
// hand them an object of this call's, or if the call has changed something that no guard looks at.
func (i *isolation) noteProgram(j *jitted, p *program) {
	snapshot := i.machine.Snapshot()
	if !snapshot.Has(j.handle) {
		return
	}
	i.traced[j] = true
	p.isFromCall = true
	p.isPrivate = snapshot.BuiltinTypesChanged() || i.client.Catalog().Revision() != i.chips
	for _, v := range p.objects() {
		if a, isTensor := is[*client.Array](v); isTensor {
			a.Protect()
		} else if !isPlain(v) && !snapshot.Has(v) {
			p.isPrivate = true
		}
	}
	i.hasPrivatePrograms = i.hasPrivatePrograms || p.isPrivate
}

// dropCallsPrograms keeps the programs that some calls have left from taking the memory that another needs.
func (i *isolation) dropCallsPrograms() (dropped bool) {
	return i.dropPrograms(func(p *program) bool { return p.isFromCall })
}

func (i *isolation) dropPrograms(isUnwanted func(*program) bool) (dropped bool) {
	for j := range i.traced {
		kept := list.Filter(j.programs, func(p *program) bool { return !isUnwanted(p) })
		dropped = dropped || len(kept) < len(j.programs)
		j.programs = kept
	}
	return dropped
}

// refuseLasting fails for a value from a pool's set-up whose methods change it in Go.
func (c call) refuseLasting(v lua.LValue) {
	if c.machine.Snapshot() == nil {
		return
	}
	switch value, _ := is[any](v); value.(type) {
	case *builder, *client.Domain, *client.Domains, *tokenizer.Stream:
		c.machine.RefuseLasting(c.LState, v, c.GetMetaField(v, "__name").String())
	}
}
