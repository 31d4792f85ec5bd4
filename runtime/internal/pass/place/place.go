// Package place chooses the device of each plain value, by unifying device domains as TVM's planner
// does. Data crosses between devices only where the program allows it: at an [op.Transfer], or on
// its way onto or off a mesh. Anywhere else two devices are a conflict.
package place

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// Plan sets the device of every value of g and of the graphs inside it. A parameter that has one
// keeps it. Whatever nothing constrains goes on the backend's first device. Each transfer is left
// naming both of its sides, which may turn out to be the same. It fails as [graph.Builder.Fail] does.
func Plan(ctx context.Context, g *graph.Graph, backend *hardware.Backend) {
	p := planner{NewDomains(), ctx, map[*graph.Value]bool{}}
	if err := p.plan(g, backend); err != nil {
		if located, ok := err.(*graph.Error); ok {
			panic(located)
		}
		panic(&graph.Error{Err: err})
	}
}

func (p planner) plan(g *graph.Graph, backend *hardware.Backend) error {
	if err := p.constrain(g); err != nil {
		return err
	}
	for _, v := range g.Results {
		p.pinResult(v)
	}
	for i, param := range g.Params {
		if g.Draws {
			i--
		}
		if err := p.bind(param, i); err != nil {
			return err
		}
	}
	return p.assign(g, backend)
}

type planner struct {
	*Domains
	ctx context.Context
	// anywhere holds the values that any device can make for itself, and which so tie none together:
	// constants, and the random stream.
	anywhere map[*graph.Value]bool
}

func (p planner) constrain(g *graph.Graph) error {
	if g.Draws {
		p.anywhere[g.Params[0]] = true
	}
	for _, n := range graph.Each(p.ctx, g.Nodes) {
		if nested, ok := n.Op.(graph.Nested); ok {
			if err := cmp.Or(list.Map(nested.Regions(), p.constrain)...); err != nil {
				return err
			}
		}
		if err := p.constrainNode(n); err != nil {
			return &graph.Error{Origin: n.Origin, Err: err}
		}
	}
	return nil
}

func (p planner) constrainNode(n *graph.Node) error {
	first := n.Results[0]
	isStream := len(n.Results) == 1 && len(n.Args) > 0 && first.Equal(tensor.Type{DType: tensor.U64})
	if (first.IsCheap() || isStream) && !slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return !p.anywhere[v] }) {
		p.anywhere[first] = true
		return nil
	}
	switch o := n.Op.(type) {
	case op.Shard:
		return nil
	case op.Barrier:
		return p.pair(n.Args, n.Results)
	case graph.Nested:
		p.anywhere[first] = o.Regions()[len(o.Regions())-1].Draws
		return p.constrainControl(n)
	}
	callee, err := p.ForCallee(n)
	if err != nil {
		return err
	}
	for _, v := range n.Results {
		if p.Unify(callee, p.Func(list.Map(n.Args, p.use), p.ForValue(v))) == nil {
			return p.conflict()
		}
	}
	return nil
}

// constrainControl keeps each value on its device as it enters a region, comes round again, or leaves.
// Different values may be on different devices, so a region can copy between them.
func (p planner) constrainControl(n *graph.Node) error {
	switch o := n.Op.(type) {
	case op.Cond:
		var steered []*graph.Value
		if !n.Origin.Backward { // A gradient has a result for each value that a branch took, wherever that is.
			steered = n.Results
		}
		return cmp.Or(
			p.pair(n.Args[1:], slices.Concat(o.Then.Params, o.Else.Params)), p.pair(n.Results, o.Then.Results),
			p.pair(n.Results, o.Else.Results), p.pair(steered, slices.Repeat(n.Args[:1], len(steered))))
	case op.While:
		tested := slices.Concat(n.Args[:o.Carried], n.Args[len(o.Body.Params):])
		return cmp.Or(p.pair(o.Test.Params, tested), p.constrainLoop(n, o.Body, o.Carried))
	case op.Scan:
		return p.constrainLoop(n, o.Body, o.Carried)
	case op.Pipeline: // All that enters it goes onto its mesh.
		return nil
	}
	return fmt.Errorf("%s cannot be placed", n.Op.Name())
}

func (p planner) constrainLoop(n *graph.Node, body *graph.Graph, carried int) error {
	return cmp.Or(p.pair(body.Params, n.Args), p.pair(n.Results, body.Results), p.pair(n.Results[:carried], body.Params))
}

// pair puts each of some values on the device of its counterpart.
func (p planner) pair(values, counterparts []*graph.Value) error {
	for i, v := range values {
		if p.Unify(p.use(v), p.use(counterparts[i])) == nil {
			return p.conflict()
		}
	}
	return nil
}

func (p planner) use(v *graph.Value) *Domain {
	if p.anywhere[v] {
		return &Domain{}
	}
	return p.ForValue(v)
}

func (p planner) conflict() error {
	a, b := p.clash[0], p.clash[1]
	return fmt.Errorf("it would have to run on both %v (because of %s) and %v (because of %s); allow a copy with tl.on_device or tl.device_copy",
		a.device, a.cause, b.device, b.cause)
}

// pinResult leaves a result where it was asked to be computed, unless it is needed elsewhere.
func (p planner) pinResult(v *graph.Value) {
	if v.Node == nil || v.Node.Origin.Backward {
		return
	}
	if transfer, ok := v.Node.Op.(op.Transfer); ok && transfer.To == "" {
		p.Unify(p.ForValue(v), p.callees[v.Node].parts[0])
	}
}

func (p planner) bind(param *graph.Value, number int) error {
	if param.Device == "" || param.Attr != nil {
		return nil
	}
	at, err := ParseDevice(param.Device)
	if err == nil && p.Unify(p.ForValue(param), &Domain{device: at, cause: fmt.Sprint("argument ", number)}) == nil {
		err = fmt.Errorf("%w because of %s; move a tensor with x:to(device)", Mismatch(number, param.Device, p.clash[0].device.String()), p.clash[0].cause)
	}
	return err
}

// Mismatch is the error for an argument on the wrong device.
func Mismatch(number int, actual, planned string) error {
	return fmt.Errorf("argument %d is on device %s but computation will be executed on device %s", number, actual, planned)
}

// settle fills the open fields of a domain's device. It returns its full name, and that name
// without the memory scope, which no backend tells apart.
func settle(d *Domain, backend *hardware.Backend) (full, name string, err error) {
	at := d.Device()
	at.kind, at.id = cmp.Or(at.kind, backend.Kind), cmp.Or(at.id, "0")
	name = at.kind + ":" + at.id
	if _, ok := backend.ID(name); !ok && name != hardware.HostName {
		return "", "", fmt.Errorf("there is no device %s: %s", name, backend.Inventory())
	}
	if at.scope == "" {
		return name, name, nil
	}
	return at.String(), name, nil
}

func (p planner) assign(g *graph.Graph, backend *hardware.Backend) (err error) {
	for _, v := range g.Params {
		if _, v.Device, err = settle(p.ForValue(v), backend); err != nil {
			return err
		}
	}
	for _, n := range graph.Each(p.ctx, g.Nodes) {
		if err := p.assignNode(n, backend); err != nil {
			return &graph.Error{Origin: n.Origin, Err: err}
		}
		if nested, ok := n.Op.(graph.Nested); ok {
			for _, region := range nested.Regions() {
				if err := p.assign(region, backend); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (p planner) assignNode(n *graph.Node, backend *hardware.Backend) (err error) {
	var to string
	for _, v := range n.Results {
		if to, v.Device, err = settle(p.ForValue(v), backend); err != nil {
			return err
		}
	}
	if _, ok := n.Op.(op.Transfer); ok {
		var from string
		from, _, err = settle(p.callees[n].parts[0], backend)
		n.Op = op.Transfer{From: from, To: to}
	}
	return err
}
