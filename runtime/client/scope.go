package client

import (
	"errors"

	"github.com/tlua/tlua/internal/graph"
)

// Scope gives a name, such as "MLP", to the calls that f makes and to their gradients. Reports rank time and memory by
// it. Inside another scope the name is a path, like "attention/norm".
func (c *Client) Scope(name string, f func()) error {
	if f == nil {
		return errors.New("scope: the function is nil")
	}
	defer c.useScope(graph.NestedScope(c.scope, name))()
	f()
	return nil
}

// useScope sets the scope until the function that it returns is called.
func (c *Client) useScope(scope string) (leave func()) {
	outer := c.scope
	c.scope = scope
	return func() { c.scope = outer }
}
