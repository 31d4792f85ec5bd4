package client

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxProfiles bounds the profiles in progress, each of which takes some megabytes.
const maxProfiles = 4

// Profile measures the real time and memory of all that the client does while f runs, by line and by kernel. It leaves
// out [Executable.Run] and [Executable.Call], which any goroutine may call.
func (c *Client) Profile(f func()) (p *report.Profile, err error) {
	switch {
	case f == nil:
		return nil, errors.New("profile: the function is nil")
	case c.Tracing():
		return nil, errors.New("nothing runs under tracing; profile the call of the traced function")
	case c.profiler == nil:
		c.profiler = profile.NewRecorder()
		defer func() { c.profiler = nil }()
	case c.profiler.Depth() == maxProfiles:
		return nil, fmt.Errorf("profiles are nested more than %d deep", maxProfiles)
	}
	stop := c.profiler.Start()
	defer func() { p = stop() }()
	f()
	return nil, nil
}

// during counts the time for a phase of the current call, until the function that it returns is called.
func (c *Client) during(phase profile.Phase) (leave func()) {
	if c.profiler == nil {
		return func() {}
	}
	return c.profiler.Enter(phase, c.origin("").Where())
}

// profileRun begins the profile of a run of e.
func (e *Executable) profileRun(inputs []exec.Blocks) *profile.Run {
	var bytes int64
	seen := map[*tensor.Tensor]bool{} // Replicas share a tensor.
	for _, blocks := range inputs {
		for _, block := range blocks {
			if !seen[block] {
				seen[block] = true
				bytes += int64(block.Type().Bytes())
			}
		}
	}
	return e.client.profiler.StartRun(e.client.origin(cmp.Or(e.source.caller, "computation")), bytes)
}
