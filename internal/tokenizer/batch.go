package tokenizer

import "slices"

// Batch is encodings of one length, row after row. Mask is false for the padding.
type Batch struct {
	IDs, Types []int32
	Mask       []bool
}

// Pad fills each encoding up to the length of the longest. Many decoders have no padding token, and then the end
// token serves: the mask hides it.
func (t *Tokenizer) Pad(rows []Encoding, left bool) Batch {
	padding, ok := t.RoleID("pad_token")
	if !ok {
		padding, _ = t.RoleID("eos_token")
	}
	width := 0
	for _, row := range rows {
		width = max(width, len(row.IDs))
	}
	size := len(rows) * width
	batch := Batch{slices.Repeat([]int32{padding}, size), make([]int32, size), make([]bool, size)}
	for i, row := range rows {
		start := i * width
		if left {
			start += width - len(row.IDs)
		}
		copy(batch.IDs[start:], row.IDs)
		copy(batch.Types[start:], row.Types)
		for j := range row.IDs {
			batch.Mask[start+j] = true
		}
	}
	return batch
}
