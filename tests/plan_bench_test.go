package tests

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua"
)

// openCase returns a runtime in which case is a model of plan_cases.lua, and step and args are its training step.
func openCase(b *testing.B, backend, model string) *tlua.Runtime {
	rt := open(b, tlua.WithBackend(backend))
	run(b, rt, `cases = dofile("plan_cases.lua") case = cases.`+model+` step, args = cases.step(case)`)
	return rt
}

func numbers(b *testing.B, rt *tlua.Runtime, source string) (all []float64) {
	for _, result := range run(b, rt, source) {
		all = append(all, result.(float64))
	}
	return all
}

// BenchmarkPlan times the planning of a 32-layer transformer for 512 devices.
func BenchmarkPlan(b *testing.B) {
	for _, scanned := range []bool{false, true} {
		b.Run(fmt.Sprint("scanned=", scanned), func(b *testing.B) {
			rt := openCase(b, "h100_512", fmt.Sprintf(
				`transformer { batch = 512, seq = 4096, width = 4096, hidden = 14336, heads = 32,
					vocab = 32000, layers = 32, scanned = %t }`, scanned))
			for b.Loop() {
				b.ReportMetric(numbers(b, rt, "return tl.plan(step, args).report.step_seconds")[0], "predicted-s")
			}
		})
	}
}

var recipeAxes = flag.Int("recipe-axes", 2, "the most axes of a recipe's mesh")

// BenchmarkPlanAgainstRecipes gives the predicted time of a plan over that of the best recipe of tl.parallel: within
// the device's memory, and within 1.1 times that of the leanest recipe. It fails if the plan is slower.
func BenchmarkPlanAgainstRecipes(b *testing.B) {
	const language = "batch = %d, seq = 2048, width = 4096, hidden = 14336, heads = 32, vocab = 32000, "
	for _, devices := range []int{8, 64} {
		for _, model := range []string{
			fmt.Sprintf("mlp { batch = %d, width = 4096, hidden = 16384, layers = 3 }", 1024*devices),
			fmt.Sprintf("transformer { "+language+"layers = 3 }", devices),
			fmt.Sprintf("experts { "+language+"layers = 8, experts = 8, scanned = true }", devices),
			fmt.Sprintf("conv { batch = %d, side = 128, filters = 64, layers = 4, hidden = 4096 }", 64*devices),
		} {
			b.Run(fmt.Sprint(strings.Fields(model)[0], "/", devices), func(b *testing.B) {
				rt := openCase(b, fmt.Sprint("h100_", devices), model)
				run(b, rt, fmt.Sprintf("recipes = cases.recipes(case, %d, %d)", devices, *recipeAxes))
				for b.Loop() {
					ratios := numbers(b, rt, `
						local function ratio(limit)
							local report = tl.plan(step, args, { memory_limit = limit }).report
							return report.step_seconds / cases.fastest(recipes, limit or report.capacity_bytes).seconds
						end
						return ratio(), ratio(cases.tight(recipes))`)
					b.ReportMetric(ratios[0], "plan/recipe")
					b.ReportMetric(ratios[1], "tight-plan/recipe")
					if slices.Max(ratios) > 1 {
						b.Errorf("the plans take %v times as long as the recipes", ratios)
					}
				}
			})
		}
	}
}
