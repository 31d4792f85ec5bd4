package mlir

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
)

// Parse reads a module, or functions with no module around them. Name is what errors call the text.
func Parse(ctx context.Context, name, text string) (m *Module, err error) {
	if len(text) > MaxBytes {
		return nil, limit.Errorf(limit.ErrExceeded, "%s is larger than the limit of %d MiB", name, MaxBytes>>20)
	}
	if err := refuseOtherForm(name, text); err != nil {
		return nil, err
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
	p := newParser(ctx, name, text)
	p.declare(p.file())
	for _, l := range p.deferred {
		p.at = l.at
		*l.into = p.location()
	}
	return p.Module, nil
}

// file returns the module. It makes one for ops that have none around them.
func (p *parser) file() *Op {
	var ops []*Op
	p.scope.open()
	for p.here() < len(p.text) {
		switch {
		case p.sees("#"):
			p.alias()
		case p.sees("{-#"): // Resources, which only dense_resource uses.
			p.skipBrackets()
		default:
			ops = append(ops, p.op())
		}
	}
	if len(ops) == 1 && ops[0].Name == "builtin.module" && len(ops[0].Regions) == 1 {
		return ops[0]
	}
	return &Op{Name: "builtin.module", Regions: []*Region{{Ops: ops}}}
}

// alias reads "#name = value".
func (p *parser) alias() {
	name := p.named("#")
	p.expect("=")
	if p.sees("loc") {
		p.locations[name] = p.location()
	} else {
		p.aliases[name] = p.attribute(true)
	}
}

// declare records the functions and the meshes of a module.
func (p *parser) declare(module *Op) {
	p.Declarations = []*Op{module}
	meshes := quotedMeshes(module)
	defined := map[string]bool{}
	for _, o := range module.Regions[0].Ops {
		name, _ := o.Attrs.Get("sym_name").(string)
		if defined[name] {
			p.failAt(o.At, "@%.80s is defined twice", name)
		}
		defined[name] = true
		switch o.Name {
		case "sdy.mesh":
			meshes[name], _ = o.Attrs.Get("mesh").(*Mesh)
			p.Declarations = append(p.Declarations, o)
		case "func.func":
			p.function(name, o)
		default:
			p.failAt(o.At, "a module holds functions and meshes, got %.80s", o.Name)
		}
	}
	p.resolveMeshes(meshes)
}

// quotedMeshes returns the meshes of a module that has been through HLO, which keeps them in a frontend attribute.
func quotedMeshes(module *Op) map[string]*Mesh {
	frontend, _ := module.Attrs.Get("mhlo.frontend_attributes").(Dict)
	quoted, _ := frontend.Get("xla.sdy.meshes").(Dict)
	frontend.Ignore("xla.sdy.meshes")
	meshes := map[string]*Mesh{}
	for _, e := range quoted {
		meshes[e.Name], _ = e.Value.(*Mesh)
	}
	return meshes
}

// resolveMeshes gives each sharding its mesh. Equal meshes that are written out in place become one.
func (p *parser) resolveMeshes(named map[string]*Mesh) {
	inPlace := map[string]*Mesh{}
	for _, s := range p.Shardings {
		if s.Mesh == nil {
			s.Mesh = named[s.meshName]
		} else {
			key := fmt.Sprintf("%q %v %v", s.Mesh.Names, s.Mesh.Sizes, s.Mesh.IDs)
			inPlace[key] = cmp.Or(inPlace[key], s.Mesh)
			s.Mesh = inPlace[key]
		}
		if s.Mesh == nil {
			p.failAt(s.At, "the mesh @%.80s is not defined", s.meshName)
		}
	}
}

// function records a function, if it has a body.
func (p *parser) function(name string, o *Op) {
	if len(o.Regions) != 1 || o.Regions[0].Return == nil {
		if len(o.Regions) > 0 && len(o.Regions[0].Ops) > 0 {
			p.failAt(o.At, "@%.80s does not end with a return", name)
		}
		return
	}
	f := &Func{Op: o, Name: name, Public: o.Attrs.Get("sym_visibility") != "private", Body: o.Regions[0]}
	declared, _ := o.Attrs.Get("function_type").(signature)
	returned := typesOf(f.Body.Return.Operands)
	if !slices.EqualFunc(declared.results, returned, (*Type).equal) {
		p.failAt(f.Body.Return.At, "@%.80s is declared to return %v, but returns %v", name, declared.results, returned)
	}
	dicts := func(attribute string, count int) []Dict {
		given, _ := o.Attrs.Get(attribute).([]any)
		if len(given) > count {
			p.failAt(o.At, "%s of @%.80s has %d entries, for %d values", attribute, name, len(given), count)
		}
		all := make([]Dict, count)
		for i, item := range given {
			all[i], _ = item.(Dict)
		}
		return all
	}
	f.ParamAttrs = dicts("arg_attrs", len(f.Body.Params))
	f.ResultAttrs = dicts("res_attrs", len(returned))
	p.Funcs = append(p.Funcs, f)
}

func typesOf(values []*Value) []*Type {
	return list.Map(values, func(v *Value) *Type { return v.Type })
}

func (p *parser) prettyModule(o *Op) []*Type {
	if p.sees("@") {
		o.Attrs.set("sym_name", p.named("@"))
	}
	p.keywordDict(o)
	o.Regions = []*Region{p.region(nil)}
	return nil
}

func (p *parser) prettyFunc(o *Op) []*Type {
	if !p.sees("@") {
		o.Attrs.set("sym_visibility", p.word("the name of a function"))
	}
	o.Attrs.set("sym_name", p.named("@"))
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
		paramAttrs = append(paramAttrs, each.attrs)
		each.attrs = nil
		params = append(params, each)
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
	o.Attrs.set("function_type", declared)
	o.Attrs.set("arg_attrs", paramAttrs)
	o.Attrs.set("res_attrs", resultAttrs)
	p.keywordDict(o)
	if p.sees("{") {
		o.Regions = []*Region{p.region(params)}
	}
	return nil
}

func (p *parser) prettyMesh(o *Op) []*Type {
	o.Attrs.set("sym_name", p.named("@"))
	p.expect("=")
	o.Attrs.set("mesh", p.mesh())
	o.Attrs = append(o.Attrs, p.optionalDict()...)
	return nil
}
