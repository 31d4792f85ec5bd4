package client

// Meter has f told of the bytes that really reach each device.
func (c *Client) Meter(f func(id, bytes int)) { c.machine.Meter = f }

func init() { checkPasses = true }
