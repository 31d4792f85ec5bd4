package client

// Traces returns how many times [Client.Jit] has been called. Any goroutine may ask.
func (c *Client) Traces() int64 { return c.traces.Load() }

// CountMemory has [Client.MemoryInUse] count the tensors that are made from now on, even without a limit.
func (c *Client) CountMemory() { c.memoryLimit.AlwaysTrack = true }

// MemoryInUse returns the bytes that count against [Options.MemoryLimit], with those that Go's collector has yet to
// find unused. Any goroutine may ask.
func (c *Client) MemoryInUse() int64 { return c.memoryLimit.InUse() }
