package mlir

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
)

// Parse reads a module, or functions with no module around them. Name is what errors call the text.
func Parse(ctx context.Context, name, text string) (m *Module, err error) {
	if len(text) > MaxBytes {
		return nil, limit.Errorf(limit.ErrExceeded, "%s is larger than the limit of %d MiB", name, MaxBytes>>20)
	}
	if strings.HasPrefix(text, "ML\xefR") {
		return nil, fmt.Errorf("%s is MLIR bytecode; save the text, as jax.jit(f).lower(...).as_text() gives it", name)
	}
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *Error:
			m, err = nil, failure
		default:
			panic(failure)
		}
	}()
	p := &parser{
		Module: &Module{name: name, text: text}, ctx: ctx, line: 1,
		types: map[string]*Type{}, aliases: map[string]any{}, locations: map[string]Location{},
	}
	p.declare(p.file())
	for _, l := range p.unread {
		p.at = l.at
		*l.into = p.location()
	}
	return p.Module, nil
}

// file returns the ops at the top of the module.
func (p *parser) file() (ops []*Op) {
	for p.scope.open(); p.here() < len(p.text); {
		switch {
		case p.sees("#"):
			name := p.named("#")
			if p.expect("="); p.sees("loc") {
				p.locations[name] = p.location()
			} else {
				p.aliases[name] = p.attribute(true)
			}
		case p.sees("{-#"):
			p.skipBrackets()
		case p.sees("HloModule"):
			p.failAt(p.at, "this is HLO; save StableHLO, as jax.jit(f).lower(...).as_text() gives it before compile()")
		default:
			ops = append(ops, p.op())
		}
	}
	if len(ops) == 1 && ops[0].Name == "builtin.module" && len(ops[0].Regions) == 1 {
		return ops[0].Regions[0].Ops
	}
	return ops
}

// declare records the functions, and gives each sharding its mesh.
func (p *parser) declare(ops []*Op) {
	meshes, names := map[string]*Mesh{}, map[string]bool{}
	for _, o := range ops {
		name, _ := o.Attrs.Get("sym_name").(string)
		if names[name] {
			p.failAt(o.At, "@%.80s is defined twice", name)
		}
		names[name] = true
		switch m, isMesh := o.Attrs.Get("mesh").(*Mesh); {
		case o.Name == "sdy.mesh" && isMesh:
			meshes[name] = m
		case o.Name != "func.func":
			p.failAt(o.At, "a module holds functions and meshes, got %.80s", o.Name)
		case len(o.Regions) == 1 && o.Regions[0].Return != nil:
			p.Funcs = append(p.Funcs, p.function(name, o))
		case len(o.Regions) > 0 && len(o.Regions[0].Ops) > 0:
			p.failAt(o.At, "@%.80s does not end with a return", name)
		}
	}
	unnamed := map[string]*Mesh{}
	for _, s := range p.Shardings {
		if s.Mesh != nil {
			key := fmt.Sprintf("%q %v %v", s.Mesh.Names, s.Mesh.Sizes, s.Mesh.IDs)
			unnamed[key] = cmp.Or(unnamed[key], s.Mesh)
			s.Mesh = unnamed[key]
		} else if s.Mesh = meshes[s.meshName]; s.Mesh == nil {
			p.failAt(s.At, "the mesh @%.80s is not defined", s.meshName)
		}
	}
}

func (p *parser) function(name string, o *Op) *Func {
	f := &Func{Op: o, Name: name, Public: o.Attrs.Get("sym_visibility") != "private", Body: o.Regions[0]}
	declared, _ := o.Attrs.Get("function_type").(signature)
	if returned := typesOf(f.Body.Return.Operands); !slices.EqualFunc(declared.results, returned, (*Type).equal) {
		p.failAt(f.Body.Return.At, "@%.80s is declared to return %v, but returns %v", name, declared.results, returned)
	}
	dicts := func(name string, count int) []Dict {
		all := make([]Dict, count)
		given, _ := o.Attrs.Get(name).([]any)
		for i := range min(count, len(given)) {
			all[i], _ = given[i].(Dict)
		}
		return all
	}
	f.ParamAttrs, f.ResultAttrs = dicts("arg_attrs", len(f.Body.Params)), dicts("res_attrs", len(declared.results))
	return f
}

func typesOf(values []*Value) []*Type {
	return list.Map(values, func(v *Value) *Type { return v.Type })
}

func (p *parser) prettyModule(o *Op) []*Type {
	if p.sees("@") {
		p.named("@")
	}
	if p.accept("attributes") {
		o.Attrs = p.dict("{", "}")
	}
	o.Regions = []*Region{p.region(nil)}
	return nil
}

func (p *parser) prettyFunc(o *Op) []*Type {
	if !p.sees("@") {
		o.set("sym_visibility", p.word("the name of a function"))
	}
	o.set("sym_name", p.named("@"))
	var params []param
	var declared signature
	var paramAttrs, resultAttrs []any
	p.list("(", ")", func() {
		var each param
		if p.sees("%") {
			each = p.param()
		} else { // A function with no body names no parameters.
			each = param{typ: p.typ(), attrs: p.optionalDict()}
		}
		params, paramAttrs = append(params, each), append(paramAttrs, each.attrs)
	})
	if p.accept("->") {
		if p.sees("(") {
			p.list("(", ")", func() {
				declared.results = append(declared.results, p.typ())
				resultAttrs = append(resultAttrs, p.optionalDict())
			})
		} else {
			declared.results = p.resultTypes()
		}
	}
	o.Attrs = append(o.Attrs, Entry{"function_type", declared}, Entry{"arg_attrs", paramAttrs}, Entry{"res_attrs", resultAttrs})
	p.keywordDict(o)
	if p.sees("{") {
		o.Regions = []*Region{p.region(params)}
	}
	return nil
}

func (p *parser) prettyMesh(o *Op) []*Type {
	o.set("sym_name", p.named("@"))
	p.expect("=")
	o.set("mesh", p.mesh())
	p.optionalDict()
	return nil
}
