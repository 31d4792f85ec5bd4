package bindings

import "github.com/tlua/tlua/runtime/report"

// estimate is the helper that completes the report of tl.estimate. It takes the facts of stdlib/estimate/facts.lua, and
// a function that makes the report. That may also return a sentence on what to try, and the settings that it names.
// Meanwhile the model's own lines are blamed for its ops.
func estimate(c call) int {
	defer func() { c.blamed, c.inOwnCode = nil, false }()
	c.inOwnCode = true
	c.blamed = []string{"models/blocks/", "estimate/step"}
	results := c.invoke(c.CheckFunction(2))
	r := as[*report.Prediction](input{c, "the report", nth(results, 0)})
	if try := (input{c, "the advice", nth(results, 1)}); try.given() {
		r.Advice[0].Try = try.text()
	}
	if len(results) > 2 {
		r.Advice[0].Changes, _ = c.plainData(results[2]).(map[string]any)
	}

	fact := c.arg(1, "the facts").options(
		"settings", "notes", "parameters", "active_parameters", "tokens_per_step", "tokens", "price")
	r.Settings, _ = c.plainData(fact("settings").value).(map[string]any)
	r.Notes = append(r.Notes, items(fact("notes"), input.text)...)
	r.Parameters, r.ActiveParameters = int64(fact("parameters").number()), int64(fact("active_parameters").number())
	tokensPerStep := fact("tokens_per_step").number()
	r.TokensPerSecond = tokensPerStep / r.StepSeconds
	if tokens := fact("tokens").number(); tokens > 0 {
		r.Training = r.TrainingOn(tokens, tokensPerStep, or(fact("price"), input.number, 0))
	}
	c.lastReport = r // Those of the trials for its advice came later.
	return c.push(r)
}
