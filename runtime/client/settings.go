package client

// SaveSettings returns a function that undoes all changes from now on to the backend, the [NaNStop], the custom ops and
// the chips. It may be called many times.
func (c *Client) SaveSettings() (restore func()) {
	backend, nanStop := c.backend, c.nanStop
	restoreChips, restoreOps := c.catalog.Save(), c.saveOps()
	return func() {
		c.backend = backend
		c.SetNaNStop(nanStop)
		restoreChips()
		restoreOps()
	}
}

func (c *Client) saveOps() (restore func()) {
	latest, definitions := c.latestOp, map[*customOp]customOp{}
	for _, o := range c.customs {
		definitions[o] = *o
	}
	return func() {
		if c.latestOp == latest {
			return
		}
		for _, o := range c.customs {
			o.version = 0 // No program has that one.
		}
		clear(c.customs)
		for o, definition := range definitions {
			*o = definition
			c.customs[o.name] = o
		}
		c.latestOp = latest
	}
}
