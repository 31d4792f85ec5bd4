package op

import (
	"math"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func losses() []Def {
	return []Def{{
		Name:      "cross_entropy",
		Signature: "logits, labels, {ignore_index, label_smoothing, reduction}",
		build:     crossEntropy,
		Doc: "For each label, minus the log_softmax of the last axis of logits at that label; at least f32. " +
			"Floating labels with the shape of logits are probabilities. A label equal to ignore_index has a loss " +
			`of 0. The reduction is "none", "sum", or "mean", which leaves those labels out.`,
		Samples: samples{
			{floats(3, 4, 7), ints(0, 7, 3, 4)},
			{floats(5), 2},
			{floats(6, 3), ints(-1, 3, 6), options{"ignore_index": -1, "label_smoothing": 0.1, "reduction": "mean"}},
			{floats(4, 3), positives(4, 3), options{"label_smoothing": 0.2}},
		},
	}}
}

func crossEntropy(c *call) *value {
	logits := c.float("logits")
	c.resolveAxis(-1, logits.Rank(), logits)
	smoothing := c.notNegative("label_smoothing", 0)
	if smoothing > 1 {
		c.wrong("label_smoothing", "from 0 to 1", smoothing)
	}

	var each, kept *value
	given, isTensor := c.args["labels"].(*value)
	if isTensor && given.DType.IsFloat() && slices.Equal(given.Shape, logits.Shape) {
		if c.has("ignore_index") {
			c.Fail("ignore_index needs integer labels, and these are probabilities")
		}
		each = softCrossEntropy(logits, c.tensor("labels"), smoothing)
	} else {
		kept = c.replaceIgnoredLabels()
		each = c.hardCrossEntropy(logits, smoothing)
	}
	if kept != nil {
		each = where(kept, each, 0)
	}

	reduction := c.choice("reduction", "none", "sum", "mean")
	if reduction == "none" {
		return each
	}
	total := reduce(mesh.Sum, each, allAxes(each))
	switch {
	case reduction == "sum":
		return total
	case kept == nil:
		return div(total, each.Shape.Size())
	}
	count := reduce(mesh.Sum, cast(kept, indexDType(kept.Shape.Size())), allAxes(kept))
	return div(total, pointwise("maximum", count, 1)) // A batch of padding alone has a loss of 0, and not NaN.
}

// replaceIgnoredLabels puts class 0 in place of each label that is to be ignored. It returns where the others are, or
// nil if none can be ignored.
func (c *call) replaceIgnoredLabels() (kept *value) {
	if !c.has("ignore_index") {
		return nil
	}
	ignored := c.int("ignore_index", 0)
	var labels *value
	if _, isTensor := c.args["labels"].(*value); isTensor {
		labels = c.tensor("labels")
	} else {
		numbers := list.Map(c.ints("labels"), func(i int) int64 { return int64(i) })
		labels = c.integerConstant("labels", numbers, tensor.I64)
	}
	if !labels.DType.IsInteger() || !fitsInteger(float64(ignored), labels.DType) {
		return nil
	}
	kept = pointwise("ne", labels, ignored)
	c.args["labels"] = where(kept, labels, 0)
	return kept
}

func (c *call) hardCrossEntropy(logits *value, smoothing float64) *value {
	last := lastAxis(logits)
	labels := c.indices("labels", logits.Shape[last], false)
	if !slices.Equal(labels.Shape, logits.Shape[:last]) {
		c.Fail("logits %v need labels of shape %v, got %v", logits.Type, logits.Shape[:last], labels.Shape)
	}
	each := apply(CrossEntropy{}, logits, labels)
	if smoothing == 0 {
		return each
	}
	// Against uniform labels the loss is larger by the label's logit less the mean logit.
	ofLabel := squeeze(takeAlong(logits, unsqueeze(labels, []int{last}), last), []int{last})
	return add(each, mul(sub(widened(ofLabel), rowMean(widened(logits))), smoothing))
}

func softCrossEntropy(logits, probabilities *value, smoothing float64) *value {
	last := lastAxis(logits)
	logs, probabilities := apply(Softmax{last, true}, widened(logits)), widened(probabilities)
	if smoothing > 0 {
		probabilities = add(mul(probabilities, 1-smoothing), smoothing/float64(max(logits.Shape[last], 1)))
	}
	// A class that a logit of -inf rules out adds nothing, if the labels rule it out too.
	ruledOut := and(pointwise("eq", logs, math.Inf(-1)), pointwise("eq", probabilities, 0))
	return neg(reduce(mesh.Sum, mul(probabilities, where(ruledOut, 0, logs)), []int{last}))
}
