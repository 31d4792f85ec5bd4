package kernel

func softmaxStepPortable(peak, total, rescale, scores []float32, stride, rows int) {
	for j, before := range peak {
		for i := range rows {
			peak[j] = max(peak[j], scores[i*stride+j])
		}
		shift := pick(peak[j] == negativeInfinity, 0, peak[j])
		var sum float32
		for i := range rows {
			scores[i*stride+j] = exp32(scores[i*stride+j] - shift)
			sum += scores[i*stride+j]
		}
		rescale[j] = exp32(before - shift)
		total[j] = total[j]*rescale[j] + sum
	}
}

func softmaxGradPortable(lse, delta, scores, grads []float32, stride, rows int, scale float32) {
	for i := range rows {
		scores, grads := scores[i*stride:], grads[i*stride:]
		for j := range lse {
			scores[j] = exp32(scores[j] - lse[j])
			grads[j] = scores[j] * (grads[j] - delta[j]) * scale
		}
	}
}

func scaleColumnsPortable(factors, block []float32, stride, rows int) {
	for i := range rows {
		for j, factor := range factors {
			block[i*stride+j] *= factor
		}
	}
}

func copyRowsPortable(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	for i := range rows {
		copy(dst[i*dstStride:][:cols], src[i*srcStride:])
	}
}
