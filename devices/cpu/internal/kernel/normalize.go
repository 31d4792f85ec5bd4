package kernel

// Affine sets dst to (x - shift)*factor + offset.
func Affine(dst, x []float32, shift, factor, offset float32) {
	active.affine(dst, sameLen(dst, x), shift, factor, offset)
}

// Normalize sets dst to (x - mean)*factor*scale + bias. Bias may be nil.
func Normalize(dst, x, scale, bias []float32, mean, factor float32) {
	if bias == nil {
		active.normalize(dst, sameLen(dst, x), sameLen(dst, scale), mean, factor)
		return
	}
	active.normalizeBias(dst, sameLen(dst, x), sameLen(dst, scale), sameLen(dst, bias), mean, factor)
}

// NormGrad sets dst to (grad - mean - unit*projection)*factor. That is the gradient of a layer norm by its
// input, where unit is the normalised input, mean the mean of grad, and projection that of grad*unit.
func NormGrad(dst, grad, unit []float32, mean, projection, factor float32) {
	active.normGrad(dst, sameLen(dst, grad), sameLen(dst, unit), mean, projection, factor)
}
