package kernel

// These kernels work down the columns of a block whose rows are stride apart.
// The block has at least one row, and one column for each element of the first
// argument, of which there is at least one.

// SoftmaxStep takes a block of scores into the online softmax of each column, as in FlashAttention.
// It raises peak to the greatest score so far, replaces each score with
// exp(score - peak), and adds those to total. Earlier results are now too
// large: it sets rescale to the factor that corrects them, and corrects total.
// A column starts with a peak of -Inf and a total of 0, and stays so for as
// long as its scores are -Inf. A NaN score makes the total NaN.
func SoftmaxStep(peak, total, rescale, scores []float32, stride, rows int) {
	checkBlock(scores, rows, stride, len(peak), 1)
	active.softmaxStep(peak, sameLen(peak, total), sameLen(peak, rescale), scores, stride, rows)
}

// SoftmaxGrad replaces each score with its probability p = exp(score - lse),
// and each of grads with p*(grad - delta)*scale.
func SoftmaxGrad(lse, delta, scores, grads []float32, stride, rows int, scale float32) {
	checkBlock(scores, rows, stride, len(lse), 1)
	checkBlock(grads, rows, stride, len(lse), 1)
	active.softmaxGrad(lse, sameLen(lse, delta), scores, grads, stride, rows, scale)
}

// ScaleColumns multiplies each column by its factor.
func ScaleColumns(factors, block []float32, stride, rows int) {
	checkBlock(block, rows, stride, len(factors), 1)
	active.scaleColumns(factors, block, stride, rows)
}
