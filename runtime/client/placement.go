package client

import (
	"context"
	"errors"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/place"
)

// Placement says where a computation's plain values are, and what is copied between devices.
type Placement struct {
	Parameters, Results []string
	Copies              []Copy
}

// Copy is a value crossing from one device to another.
type Copy struct {
	From, To string
	// Where is the script line that allows it.
	Where string
}

// Placement plans the devices of the computation.
func (comp *Computation) Placement(ctx context.Context) (p Placement, err error) {
	defer catch(&err)
	g := comp.client.runPasses(ctx, comp.graph, pass.Options{Backend: comp.backend, Last: pass.Place})
	deviceOf := func(v *graph.Value) string { return newSignature(v.Type, v.Attr, v.Device, comp.backend).device }
	return Placement{
		Parameters: list.Map(graph.Visible(g, g.Params)[:len(comp.params())], deviceOf),
		Results:    list.Map(graph.Visible(g, g.Results), deviceOf),
		Copies:     copiesIn(g),
	}, nil
}

func copiesIn(g *graph.Graph) (copies []Copy) {
	for _, n := range g.Nodes {
		if transfer, ok := n.Op.(graph.DeviceCopy); ok {
			if from, to := transfer.Devices(); from != to {
				copies = append(copies, Copy{from, to, n.Origin.Where()})
			}
		}
		for _, region := range n.Regions() {
			copies = append(copies, copiesIn(region)...)
		}
	}
	return copies
}

// Domains is the unification by which the device planner decides where values live.
type Domains struct{ set *place.Domains }

// Domain is what is known of the device of a value, or of the parameters and the result of a function.
type Domain struct{ domain *place.Domain }

var errNotTraced = errors.New("the value must belong to a builder or a trace")

// NewDomains returns an empty set.
func NewDomains() *Domains { return &Domains{place.NewDomains()} }

// Free returns a new domain that any device suits.
func (s *Domains) Free() *Domain { return &Domain{s.set.ForDevice(place.Device{})} }

// ForDevice returns a new domain for a device, written type[:id][/scope].
func (s *Domains) ForDevice(name string) (*Domain, error) {
	d, err := place.ParseDevice(name)
	if err != nil {
		return nil, err
	}
	return &Domain{s.set.ForDevice(d)}, nil
}

// ForValue returns the one domain of a traced array, which is free at first.
func (s *Domains) ForValue(a *Array) (*Domain, error) {
	if !a.Traced() {
		return nil, errNotTraced
	}
	return &Domain{s.set.ForValue(a.value())}, nil
}

// ForCallee returns the one domain of the op that made a traced array.
func (s *Domains) ForCallee(a *Array) (*Domain, error) {
	if !a.Traced() {
		return nil, errNotTraced
	}
	if a.value().Node == nil {
		return nil, errors.New("the value must be the result of an op, but is a parameter")
	}
	d, err := s.set.ForCallee(a.value().Node)
	if err != nil {
		return nil, err
	}
	return &Domain{d}, nil
}

// Func returns the domain of a function.
func (s *Domains) Func(params []*Domain, result *Domain) *Domain {
	return &Domain{s.set.Func(list.Map(params, func(d *Domain) *place.Domain { return d.domain }), result.domain)}
}

// Unify joins two domains. If they conflict it returns nil, and changes nothing.
func (s *Domains) Unify(a, b *Domain) *Domain {
	if joined := s.set.Unify(a.domain, b.domain); joined != nil {
		return &Domain{joined}
	}
	return nil
}

// Device names the device of d, or of its result. It is "" while that is open.
func (d *Domain) Device() string {
	if known := d.domain.Device(); known != (place.Device{}) {
		return known.String()
	}
	return ""
}

// Same reports whether two domains have been unified.
func (d *Domain) Same(other *Domain) bool { return d.domain.Same(other.domain) }
