package kernel

import "golang.org/x/sys/cpu"

// simdLevels returns the assembly levels that this processor can run, best first.
func simdLevels() (levels []*level) {
	x86 := &cpu.X86
	if x86.HasAVX512F && x86.HasAVX512BW && x86.HasAVX512DQ && x86.HasAVX512VL && x86.HasBMI2 {
		if !x86.HasAVX512VNNI {
			avx512.quantized = avx2.quantized
		}
		levels = append(levels, &avx512)
	}
	if x86.HasAVX2 && x86.HasFMA { // Every such processor has F16C too.
		levels = append(levels, &avx2)
	}
	return levels
}
