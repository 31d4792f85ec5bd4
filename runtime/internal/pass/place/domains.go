package place

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// Domain is what is known of where something lives: a device, for a value, or the domains of the
// parameters and the result, for a function.
type Domain struct {
	// Unified domains form a union-find tree, in which size counts those below.
	parent *Domain
	size   int

	device Device
	// cause says what settled the device, for an error message.
	cause string
	// parts holds a function's parameters, and last its result.
	parts []*Domain
}

// root finds the representative of a domain. Union by size keeps the path short without the
// compression that a rollback would have to undo.
func (d *Domain) root() *Domain {
	for d.parent != nil {
		d = d.parent
	}
	return d
}

// result returns the first-order domain of a value, or of what a function returns.
func (d *Domain) result() *Domain {
	for d = d.root(); d.parts != nil; {
		d = d.parts[len(d.parts)-1].root()
	}
	return d
}

// Device returns what is known of the device of a value, or of a function's result.
func (d *Domain) Device() Device { return d.result().device }

// Same reports whether two domains have been unified.
func (d *Domain) Same(other *Domain) bool { return d.root() == other.root() }

// Domains unifies domains, and remembers those of values and calls. It is for one goroutine.
type Domains struct {
	values  map[*graph.Value]*Domain
	callees map[*graph.Node]*Domain
	// undo records each domain as it was before the current unification changed it.
	undo []change
	// clash holds the two domains on which the last unification failed.
	clash [2]Domain
}

type change struct {
	domain *Domain
	before Domain
}

// NewDomains returns a set with nothing known.
func NewDomains() *Domains {
	return &Domains{values: map[*graph.Value]*Domain{}, callees: map[*graph.Node]*Domain{}}
}

// ForDevice returns a new domain that lies on a device. The zero Device gives a free one.
func (*Domains) ForDevice(d Device) *Domain { return &Domain{device: d} }

// Func returns a new domain for a function.
func (*Domains) Func(params []*Domain, result *Domain) *Domain {
	return &Domain{parts: append(slices.Clone(params), result)}
}

// ForValue returns the one domain of a value, which is free at first.
func (s *Domains) ForValue(v *graph.Value) *Domain {
	if s.values[v] == nil {
		s.values[v] = &Domain{}
	}
	return s.values[v]
}

// ForCallee returns the one domain of the function that a node calls. A copy goes from one
// device to another. Any other op has its arguments and results together, wherever that is.
func (s *Domains) ForCallee(n *graph.Node) (*Domain, error) {
	if s.callees[n] != nil {
		return s.callees[n], nil
	}
	from, to, err := sides(n)
	if err != nil {
		return nil, err
	}
	s.callees[n] = s.Func(slices.Repeat([]*Domain{from}, len(n.Args)), to)
	return s.callees[n], nil
}

// sides returns new domains for the arguments and for the results of a node. Only a copy has two different ones.
func sides(n *graph.Node) (from, to *Domain, err error) {
	deviceCopy, ok := n.Op.(graph.DeviceCopy)
	if !ok {
		free := &Domain{}
		return free, free, nil
	}
	fromName, toName := deviceCopy.Devices()
	from, err = annotated(fromName, n)
	if err != nil || toName == fromName {
		return from, from, err
	}
	to, err = annotated(toName, n)
	return from, to, err
}

// annotated is the domain of a device that a node names.
func annotated(name string, n *graph.Node) (*Domain, error) {
	device, err := ParseDevice(name)
	cause := n.Origin.Op
	if where := n.Origin.Where(); where != "" {
		cause += " at " + where
	}
	return &Domain{device: device, cause: cause}, err
}

// Unify makes two domains one and returns it. If they conflict it returns nil, and changes nothing.
func (s *Domains) Unify(a, b *Domain) *Domain {
	s.undo = s.undo[:0]
	if s.unify(a, b) {
		return a.root()
	}
	for _, c := range slices.Backward(s.undo) {
		*c.domain = c.before
	}
	return nil
}

func (s *Domains) unify(a, b *Domain) bool {
	a, b = a.root(), b.root()
	if a == b {
		return true
	}
	device, ok := join(a.device, b.device)
	if !ok || len(a.parts) != len(b.parts) {
		s.clash = [2]Domain{*a, *b}
		return false
	}
	for i, part := range a.parts {
		if !s.unify(part, b.parts[i]) {
			return false
		}
	}
	cause := a.cause
	if device != a.device {
		cause = b.cause
	}
	if a.size < b.size {
		a, b = b, a
	}
	s.undo = append(s.undo, change{a, *a}, change{b, *b})
	a.device, a.cause = device, cause
	a.size += b.size + 1
	b.parent = a
	return true
}
