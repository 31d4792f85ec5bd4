//go:build !amd64 && !arm64

package kernel

func simdLevels() []*level { return nil }
