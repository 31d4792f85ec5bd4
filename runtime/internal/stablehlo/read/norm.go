package read

import (
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

func normOps() lowerings {
	return lowerings{
		"stablehlo.batch_norm_inference": single(5, batchNormInference),
		"stablehlo.batch_norm_training":  {3, 0, batchNormTraining},
		"stablehlo.batch_norm_grad":      {5, 0, batchNormGradient},
	}
}

func batchNormInference(s statement) *value {
	scale, offset, mean, variance := s.args[1], s.args[2], s.args[3], s.args[4]
	n := s.batchNorm(scale, offset, mean, variance)
	return n.affine(n.normalised(mean, variance), scale, offset)
}

func batchNormTraining(s statement) []*value {
	scale, offset := s.args[1], s.args[2]
	n := s.batchNorm(scale, offset)
	mean := n.mean(n.x)
	centred := s.sub(n.x, n.repeated(mean))
	variance := n.mean(s.mul(centred, centred))
	return []*value{n.affine(n.normalised(mean, variance), scale, offset), mean, variance}
}

// batchNormGradient returns those of the operand, the scale and the offset.
func batchNormGradient(s statement) []*value {
	scale, mean, variance, dy := s.args[1], s.args[2], s.args[3], s.args[4]
	n := s.batchNorm(scale, mean, variance)
	s.requireSameTypes("the operand and its gradient", []*value{n.x}, []*value{dy})
	y := n.normalised(mean, variance)
	throughMean := n.repeated(n.mean(dy))
	throughVariance := s.mul(y, n.repeated(n.mean(s.mul(dy, y))))
	factor := n.repeated(s.mul(scale, n.inverseDeviation(variance)))
	dx := s.mul(s.sub(s.sub(dy, throughMean), throughVariance), factor)
	return []*value{dx, n.sum(s.mul(dy, y)), n.sum(dy)}
}

// batchNorm has statistics of x for each index of the feature axis.
type batchNorm struct {
	*reader
	x       *value
	feature int
	others  []int
	epsilon float64
}

// batchNorm checks that each of some operands has an element for each feature.
func (s statement) batchNorm(perFeature ...*value) batchNorm {
	x := s.args[0]
	feature := s.axis("feature_index", x.Rank())
	for _, v := range perFeature {
		fits := v.Rank() == 1 && v.Shape[0] == x.Shape[feature]
		s.require(x.DType.IsFloat() && fits, "%v is not a float for each feature of %v", v.Type, x.Type)
	}
	epsilon := required[float64](s.attributes, "epsilon", "a number")
	return batchNorm{s.reader, x, feature, otherAxes(x.Rank(), []int{feature}), epsilon}
}

func (n batchNorm) repeated(v *value) *value { return n.broadcast(v, n.x.Shape, []int{n.feature}) }
func (n batchNorm) sum(v *value) *value      { return n.reduce(mesh.Sum, v, n.others) }

func (n batchNorm) mean(v *value) *value {
	return n.div(n.sum(v), list.Pick(n.x.Shape, n.others).Size())
}

func (n batchNorm) inverseDeviation(variance *value) *value {
	return n.pointwise("rsqrt", n.add(variance, n.epsilon))
}

func (n batchNorm) normalised(mean, variance *value) *value {
	return n.mul(n.sub(n.x, n.repeated(mean)), n.repeated(n.inverseDeviation(variance)))
}

func (n batchNorm) affine(y, scale, offset *value) *value {
	return n.add(n.mul(y, n.repeated(scale)), n.repeated(offset))
}
