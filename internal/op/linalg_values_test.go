package op_test

import (
	"fmt"
	"math"
	"testing"
)

// The expected values are those of jax.numpy.linalg in float64, with each singular vector and
// eigenvector turned so that its largest element is positive.
func TestLinalgAgreesWithJAX(t *testing.T) {
	square := f64Tensor([]float64{2, -1, 3, 4, 1, 0.5, -2, 5, 1}, 3, 3)
	definite := f64Tensor([]float64{4, 1, -1, 2, 5, 0.5, 0, 1, 3}, 3, 3)
	deficient := f64Tensor([]float64{1, 2, 3, 2, 4, 6, 1, 0, 1}, 3, 3)
	tall := f64Tensor([]float64{1, 2, -3, 4, 5, 0.5}, 3, 2)
	wide := f64Tensor([]float64{1, -3, 5, 2, 4, 0.5}, 2, 3)
	vector := f64Tensor([]float64{1, -2, 3}, 3)
	for i, test := range []struct {
		name string
		args []any
		want [][]float64
	}{
		{"solve", []any{square, vector}, [][]float64{{-0.64705882353, 0.17647058824, 0.82352941176}}},
		{"solve", []any{square, tall}, [][]float64{
			{-0.98529411765, 0.87132352941, 0.38235294118, 0.40441176471, 1.1176470588, 0.22058823529},
		}},
		{"inv", []any{square}, [][]float64{
			{
				-0.022058823529, 0.23529411765, -0.051470588235,
				-0.073529411765, 0.11764705882, 0.16176470588,
				0.32352941176, -0.11764705882, 0.088235294118,
			},
		}},
		{"det", []any{square}, [][]float64{{68}}},
		{"det", []any{deficient}, [][]float64{{0}}},
		{"cholesky", []any{definite}, [][]float64{
			{2, 0, 0, 0.75, 2.1065374433, 0, -0.25, 0.44504312182, 1.6551243517},
		}},
		{"qr", []any{tall}, [][]float64{
			{-0.16903085095, -0.51283472255, 0.50709255284, -0.77752361161, -0.84515425473, -0.36394722246},
			{-5.9160797831, 1.2677313821, 0, -4.3177375028},
		}},
		{"qr", []any{wide}, [][]float64{
			{-0.4472135955, -0.894427191, -0.894427191, 0.4472135955},
			{-2.2360679775, -2.2360679775, -2.683281573, 0, 4.472135955, -4.2485291572},
		}},
		{"svd", []any{tall}, [][]float64{
			{0.024148108742, 0.53943280404, -0.69834897958, 0.61155091895, 0.7153499644, 0.57880715567},
			{6.1760492828, 4.135990239},
			{0.92226350676, -0.38656179854, 0.38656179854, 0.92226350676},
		}},
		{"svd", []any{wide}, [][]float64{
			{0.92226350676, 0.38656179854, -0.38656179854, 0.92226350676},
			{6.1760492828, 4.135990239},
			{0.024148108742, -0.69834897958, 0.7153499644, 0.53943280404, 0.61155091895, 0.57880715567},
		}},
		{"eigh", []any{square}, [][]float64{
			{-1.8913689299, 1.3342240036, 4.5571449263},
			{
				-0.19580989669, 0.84658717076, 0.4949228694,
				0.72725890603, -0.2131963282, 0.65241230004,
				-0.65783962176, -0.48768584964, 0.57394210866,
			},
		}},
		{"lstsq", []any{tall, vector}, [][]float64{{0.63103448276, 0.011494252874}}},
		{"lstsq", []any{deficient, vector}, [][]float64{{2.6, -2.2, 0.4}}},
		{"lstsq", []any{wide, wide}, [][]float64{
			{
				0.29157088123, 0.31302681992, 0.32950191571,
				0.31302681992, 0.86168582375, -0.14559386973,
				0.32950191571, -0.14559386973, 0.84674329502,
			},
		}},
		{"norm", []any{square}, [][]float64{{7.8262379212}}},
		{"lstsq", []any{square, vector, options{"rcond": 0.7}}, [][]float64{
			{-0.25174207255, 0.43027971177, 0.011940851291},
		}},
		{"norm", []any{deficient, -1, options{"ord": 0}}, [][]float64{{3, 3, 2}}},
		{"norm", []any{deficient, -1, options{"ord": 1}}, [][]float64{{6, 12, 2}}},
		{"norm", []any{deficient, -1, options{"ord": 3}}, [][]float64{{3.3019272489, 6.6038544978, 1.2599210499}}},
		{"norm", []any{deficient, -1, options{"ord": -1}}, [][]float64{{0.54545454545, 1.0909090909, 0}}},
		{"norm", []any{deficient, -1, options{"ord": math.Inf(1)}}, [][]float64{{3, 6, 1}}},
		{"norm", []any{deficient, -1, options{"ord": math.Inf(-1)}}, [][]float64{{1, 2, 0}}},
		{"norm", []any{tall, options{"ord": "fro"}}, [][]float64{{7.4330343737}}},
		{"norm", []any{tall, options{"ord": "nuc"}}, [][]float64{{10.312039522}}},
		{"norm", []any{tall, options{"ord": 1}}, [][]float64{{9}}},
		{"norm", []any{tall, options{"ord": -1}}, [][]float64{{6.5}}},
		{"norm", []any{tall, options{"ord": 2}}, [][]float64{{6.1760492828}}},
		{"norm", []any{tall, options{"ord": -2}}, [][]float64{{4.135990239}}},
		{"norm", []any{tall, options{"ord": math.Inf(1)}}, [][]float64{{7}}},
		{"norm", []any{tall, options{"ord": math.Inf(-1)}}, [][]float64{{3}}},
		{"norm", []any{tall, []int{1, 0}, options{"ord": 1}}, [][]float64{{7}}},
	} {
		t.Run(fmt.Sprint(test.name, i), func(t *testing.T) {
			got := runOp(t, "linalg."+test.name, test.args...)
			for j, want := range test.want {
				wantClose(t, got[j].Floats(), want, 1e-9)
			}
		})
	}
}
