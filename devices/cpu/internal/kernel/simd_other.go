package kernel

func simdLevels() []*level { return nil }
