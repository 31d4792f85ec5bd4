package read

import (
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

func normOps() lowerings {
	return lowerings{
		"stablehlo.batch_norm_inference": single(5, func(s step) *value {
			n := s.batchNorm(s.args[1:])
			return n.scaled(n.normalised(s.args[3], s.args[4]))
		}),
		"stablehlo.batch_norm_training": {3, 0, func(s step) []*value {
			n := s.batchNorm(s.args[1:])
			mean := n.mean(n.x)
			centred := s.sub(n.x, n.repeated(mean))
			variance := n.mean(s.mul(centred, centred))
			return []*value{n.scaled(n.normalised(mean, variance)), mean, variance}
		}},
		"stablehlo.batch_norm_grad": {5, 0, func(s step) []*value {
			n, scale, variance, dy := s.batchNorm(s.args[1:4]), s.args[1], s.args[3], s.args[4]
			s.requireTypes("the operand and its gradient", s.args[:1], s.args[4:])
			y := n.normalised(s.args[2], variance)
			inner := s.sub(s.sub(dy, n.repeated(n.mean(dy))), s.mul(y, n.repeated(n.mean(s.mul(dy, y)))))
			return []*value{s.mul(inner, n.repeated(s.mul(scale, n.inverseDeviation(variance)))), n.sum(s.mul(dy, y)), n.sum(dy)}
		}},
	}
}

// batchNorm has statistics of x for each index of one axis.
type batchNorm struct {
	step
	x       *value
	feature int
	others  []int
}

func (s step) batchNorm(perFeature []*value) batchNorm {
	x := s.args[0]
	feature := s.axis("feature_index", x.Rank())
	for _, v := range perFeature {
		s.require(x.DType.IsFloat() && v.Rank() == 1 && v.Shape[0] == x.Shape[feature], "%v is not a float for each feature of %v", v.Type, x.Type)
	}
	return batchNorm{s, x, feature, list.Without(axesOf(x), []int{feature})}
}

func (n batchNorm) repeated(v *value) *value { return n.broadcast(v, n.x.Shape, []int{n.feature}) }
func (n batchNorm) sum(v *value) *value      { return n.reduce(mesh.Sum, v, n.others) }
func (n batchNorm) mean(v *value) *value {
	return n.div(n.sum(v), list.Pick(n.x.Shape, n.others).Size())
}

func (n batchNorm) inverseDeviation(variance *value) *value {
	return n.each("rsqrt", n.add(variance, attribute[float64](n.step, "epsilon", "a number")))
}

func (n batchNorm) normalised(mean, variance *value) *value {
	return n.mul(n.sub(n.x, n.repeated(mean)), n.repeated(n.inverseDeviation(variance)))
}

func (n batchNorm) scaled(y *value) *value {
	return n.add(n.mul(y, n.repeated(n.args[1])), n.repeated(n.args[2]))
}
