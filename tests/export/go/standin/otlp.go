package main

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// export is Pyroscope's OTLP/HTTP handler. Each resource's profile becomes a pprof profile, and is then pushed.
func export(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		body, err = gunzip(body)
	}
	if err != nil || len(body) == 0 {
		http.Error(w, "missing profile metadata dictionary", http.StatusBadRequest)
		return
	}
	state.Lock()
	defer state.Unlock()
	if err := pushResources(body); err != nil {
		report(event{Server: "pyroscope", Refused: err.Error()})
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
}

func pushResources(body []byte) error {
	request, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(body)
	if err != nil {
		return err
	}
	// The real server has these limits for each profile. We promise them for a request.
	if len(body) > burst || request.SampleCount() > maxSamples {
		return errors.New("the request is too large")
	}
	for _, resource := range request.ResourceProfiles().All() {
		labels := map[string]string{"__name__": "process_cpu", "__delta__": "false", "__otel__": "true"}
		for name, value := range resource.Resource().Attributes().All() {
			// An attribute that is not a string is dropped.
			if value.Type() == pcommon.ValueTypeStr {
				labels[name] = value.Str()
			}
		}
		labels["service_name"] = labels["service.name"]
		var file bytes.Buffer
		if err := toPprof(resource.ScopeProfiles().At(0).Profiles().At(0), request.Dictionary()).WriteUncompressed(&file); err != nil {
			return err
		}
		p, err := admit(file.Bytes())
		if err != nil {
			return err
		}
		if err := store(labels, p); err != nil {
			return err
		}
	}
	return nil
}

// toPprof keeps the samples' counts, which the real server multiplies by the period.
func toPprof(from pprofile.Profile, tables pprofile.ProfilesDictionary) *profile.Profile {
	text := func(index int32) string { return tables.StringTable().At(int(index)) }
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: text(from.SampleType().TypeStrindex()), Unit: text(from.SampleType().UnitStrindex())}},
		TimeNanos:  int64(from.Time()),
	}
	functions, locations := map[int32]*profile.Function{}, map[int32]*profile.Location{}
	function := func(index int32) *profile.Function {
		if functions[index] == nil {
			name := text(tables.FunctionTable().At(int(index)).NameStrindex())
			functions[index] = &profile.Function{ID: uint64(len(p.Function) + 1), Name: name}
			p.Function = append(p.Function, functions[index])
		}
		return functions[index]
	}
	location := func(index int32) *profile.Location {
		if locations[index] == nil {
			row := tables.LocationTable().At(int(index))
			made := &profile.Location{ID: uint64(len(p.Location) + 1), Address: row.Address()}
			for _, line := range row.Lines().All() {
				made.Line = append(made.Line, profile.Line{Function: function(line.FunctionIndex())})
			}
			locations[index], p.Location = made, append(p.Location, made)
		}
		return locations[index]
	}
	for _, row := range from.Samples().All() {
		sample := &profile.Sample{Value: row.Values().AsRaw(), Label: map[string][]string{}}
		for _, index := range tables.StackTable().At(int(row.StackIndex())).LocationIndices().All() {
			sample.Location = append(sample.Location, location(index))
		}
		for _, index := range row.AttributeIndices().All() {
			attribute := tables.AttributeTable().At(int(index))
			sample.Label[text(attribute.KeyStrindex())] = []string{attribute.Value().Str()}
		}
		p.Sample = append(p.Sample, sample)
	}
	return p
}
