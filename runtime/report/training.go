package report

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tlua/tlua/internal/units"
)

// Training is what it takes to train on some tokens, with no pause for checkpoints, evaluation or failures.
type Training struct {
	Tokens      float64 `json:"tokens"`
	Steps       float64 `json:"steps"`
	Days        float64 `json:"days"`
	DeviceHours float64 `json:"device_hours"`
	// Price is that of one device for an hour, and Cost is in the same currency. Both are 0 for a cluster without one.
	Price float64 `json:"price"`
	Cost  float64 `json:"cost"`
}

// TrainingOn returns what it takes to train on some tokens in steps like the predicted one.
func (r *Prediction) TrainingOn(tokens, tokensPerStep, price float64) Training {
	steps := math.Ceil(tokens / tokensPerStep)
	hours := steps * r.StepSeconds / 3600
	deviceHours := hours * float64(r.Devices)
	return Training{
		Tokens: tokens, Steps: steps, Days: hours / 24,
		DeviceHours: deviceHours, Price: price, Cost: price * deviceHours,
	}
}

// training describes that in phrases, if it is known.
func (r *Prediction) training() []string {
	t := r.Training
	if t.Tokens == 0 {
		return nil
	}
	phrases := []string{
		fmt.Sprintf("%s tokens take %s", formatCount(t.Tokens), formatDays(t.Days)),
		formatRate(t.Steps) + " steps",
		formatRate(t.DeviceHours) + " device-hours",
	}
	if t.Price == 0 {
		return append(phrases, "give the cluster a price for the cost")
	}
	return append(phrases, fmt.Sprintf("$%s at $%.2f a device-hour", formatRate(t.Cost), t.Price))
}

// model describes the parameters in phrases, if there are any.
func (r *Prediction) model() (phrases []string) {
	if r.Parameters > 0 {
		phrases = append(phrases, formatCount(float64(r.Parameters))+" parameters")
	}
	if r.ActiveParameters > 0 {
		phrases = append(phrases, formatCount(float64(r.ActiveParameters))+" active for each token")
	}
	return phrases
}

// formatCount writes a count as papers on language models do: 8.03B, 15T.
func formatCount(n float64) string {
	if n >= 1e15 {
		return humanize.Commaf(math.Round(n/1e12)) + "T"
	}
	return strings.NewReplacer(" ", "", "k", "K", "G", "B").Replace(units.Count(n))
}

func formatDays(days float64) string {
	switch hours := 24 * days; {
	case days >= 2:
		return formatRate(days) + " days"
	case hours >= 2:
		return formatRate(hours) + " hours"
	default:
		return formatRate(60*hours) + " minutes"
	}
}
