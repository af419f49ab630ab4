package main

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/google/pprof/profile"
)

// largeWindow has 40,000 stacks with one sample each, 5 MB of names, and 7 samples in a stack of 1,500 frames.
// Three processes of one program share them. The deep stack has 40 more labels.
func largeWindow() *profile.Profile {
	const period = 10_000_000
	cpu := &profile.ValueType{Type: "cpu", Unit: "nanoseconds"}
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}, cpu},
		PeriodType: cpu, Period: period, TimeNanos: time.Now().UnixNano(), DurationNanos: 1e8,
	}
	frame := func(name string) *profile.Location {
		id := uint64(len(p.Location) + 1)
		function := &profile.Function{ID: id, Name: name}
		p.Function = append(p.Function, function)
		p.Location = append(p.Location, &profile.Location{ID: id, Line: []profile.Line{{Function: function}}})
		return p.Location[id-1]
	}
	labels := map[string][]string{"service_name": {"large"}, "team.name": {strings.Repeat("é", 2000)}}
	add := func(count int64, stack ...*profile.Location) {
		own := maps.Clone(labels)
		own["pid"] = []string{fmt.Sprint(1 + len(p.Sample)%3)}
		p.Sample = append(p.Sample, &profile.Sample{Location: stack, Value: []int64{count, count * period}, Label: own})
	}
	var short []*profile.Location
	for index := range 200 {
		short = append(short, frame(fmt.Sprint("short", index)))
	}
	for index := range 39_000 {
		add(1, short[index%200], short[index/200])
	}
	for index := range 1000 {
		add(1, frame(fmt.Sprint("long", index, strings.Repeat("x", 5000))))
	}
	deep := []*profile.Location{frame("deep_leaf")}
	for len(deep) < 1500 {
		deep = append(deep, short[0])
	}
	for index := range 40 {
		labels[fmt.Sprint("extra", index)] = []string{"x"}
	}
	add(7, deep...)
	return p
}
