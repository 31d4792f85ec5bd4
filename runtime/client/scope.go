package client

import "strings"

// Scope gives a name, such as "MLP", to the calls that f makes and to their gradients. Reports rank time and memory by
// it. Inside another scope the name is a path, like "attention/norm".
func (c *Client) Scope(name string, f func()) {
	defer c.useScope(nestedScope(c.scope, name))()
	f()
}

// useScope sets the scope until the function that it returns is called.
func (c *Client) useScope(scope string) (leave func()) {
	outer := c.scope
	c.scope = scope
	return func() { c.scope = outer }
}

// nestedScope joins two scopes, either of which may be empty. A function that calls itself stays in one scope:
// "a/b" and "c" give "a/b/c", but "a/b" and "b" give "a/b".
func nestedScope(outer, inner string) string {
	switch {
	case outer == "":
		return inner
	case inner == "" || outer == inner || strings.HasSuffix(outer, "/"+inner):
		return outer
	}
	return outer + "/" + inner
}
