package graph

// CopyTags gives some values the tags of those that they replace. A pass that builds a new graph calls it for the
// results of each node, as [Rebuild] and [Builder.Inline] do.
func CopyTags(values, replaced []*Value) {
	for i, v := range values {
		if replaced[i].Gradient {
			v.Gradient = true
		}
	}
}
