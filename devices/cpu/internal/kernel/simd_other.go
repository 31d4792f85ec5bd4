//go:build !amd64

package kernel

func simdLevels() []*level { return nil }
