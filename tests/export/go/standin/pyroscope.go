package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/pprof/profile"
)

const (
	rate, burst            = 4 << 20, 2 << 20
	maxProfileBytes        = 4 << 20
	maxSamples, maxDepth   = 16000, 1000
	maxSeriesLabels        = 30
	maxSampleLabels        = 100
	maxName, maxValue      = 1024, 2048
	maxString, maxSeries   = 65535, 5000
	maxAge, maxTimeInFront = time.Hour, 10 * time.Minute
)

var (
	uuid       = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	errLimited = errors.New("limit exceeded")
	tokens     = float64(burst)
	refilled   = time.Now()
	// As if its setting reject_older_than were 0.
	takesAnyAge = os.Getenv("STANDIN_ANY_AGE") != ""
	// For each series, the milliseconds that have a profile.
	active = map[string]map[int64]bool{}
)

// servePyroscope has multitenancy on. Below /login and /moved, it acts as a proxy that wants a login.
func servePyroscope(listener net.Listener) error {
	http.HandleFunc("POST /push.v1.PusherService/Push", authenticated(handlePush))
	http.HandleFunc("POST /v1development/profiles", authenticated(export))
	http.Handle("/moved/", http.RedirectHandler("/login/", http.StatusFound))
	http.HandleFunc("/login/", func(w http.ResponseWriter, _ *http.Request) {
		answerJSON(w, http.StatusOK, "please log in")
	})
	return http.Serve(listener, nil)
}

func authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") == "Bearer stale-token":
			answerJSON(w, http.StatusUnauthorized, "the token has expired")
		case r.Header.Get("X-Scope-OrgID") == "":
			answerJSON(w, http.StatusUnauthorized, "no org id")
		default:
			next(w, r)
		}
	}
}

func answerJSON(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]string{"code": "error", "message": message})
}

func handlePush(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 256e6))
	state.Lock()
	defer state.Unlock()
	code := http.StatusBadRequest
	switch {
	case err != nil:
	case r.Header.Get("Content-Type") != "application/proto":
		code, err = http.StatusUnsupportedMediaType, errors.New("wrong content type")
	case len(body) == 0:
		answerJSON(w, code, "no profiles received")
		return
	default:
		if err = push(body); errors.Is(err, errLimited) {
			code = http.StatusTooManyRequests
		}
	}
	if err == nil {
		w.Header().Set("Content-Type", "application/proto")
		return
	}
	report(event{Server: "pyroscope", Refused: err.Error()})
	answerJSON(w, code, err.Error())
}

func push(message []byte) error {
	request, err := fields(message)
	if err != nil {
		return err
	}
	// The real server takes more, but not atomically.
	if len(request[1]) != 1 {
		return errors.New("not one series")
	}
	series, err := fields(request[1][0])
	if err != nil {
		return err
	}
	labels, err := seriesLabels(series[1])
	if err != nil {
		return err
	}
	if labels["service_name"] == "" {
		labels["service_name"] = "unknown_service"
	}
	raw, err := fields(slices.Concat(series[2]...))
	if err != nil || len(series[2]) != 1 || !uuid.Match(slices.Concat(raw[2]...)) {
		return errors.New("not one profile with a UUID")
	}
	p, err := admit(slices.Concat(raw[1]...))
	if err != nil {
		return err
	}
	return store(labels, p)
}

// gunzip leaves alone what is not compressed.
func gunzip(file []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return file, nil
	}
	return io.ReadAll(reader)
}

func admit(file []byte) (*profile.Profile, error) {
	file, err := gunzip(file)
	if err != nil {
		return nil, err
	}
	tokens, refilled = min(burst, tokens+rate*time.Since(refilled).Seconds()), time.Now()
	if len(file) > maxProfileBytes {
		return nil, errors.New("the profile is too large")
	} else if float64(len(file)) > tokens {
		return nil, fmt.Errorf("push rate %w", errLimited)
	}
	tokens -= float64(len(file))
	p, err := profile.ParseData(file)
	if err != nil {
		return nil, err
	}
	hasDash := func(t *profile.ValueType) bool { return strings.Contains(t.Type, "-") }
	switch age := time.Since(time.Unix(0, p.TimeNanos)); {
	case len(p.Sample) > maxSamples:
		return nil, errors.New("too many samples")
	case len(p.SampleType) == 0 || slices.ContainsFunc(p.SampleType, hasDash):
		return nil, errors.New("bad sample types")
	case p.TimeNanos != 0 && (age > maxAge && !takesAnyAge || age < -maxTimeInFront):
		return nil, errors.New("outside the ingestion window")
	}
	for _, function := range p.Function {
		if !utf8.ValidString(function.Name + " " + function.SystemName + " " + function.Filename) {
			return nil, errors.New("invalid UTF-8")
		}
		function.Name = function.Name[max(0, len(function.Name)-maxString):]
	}
	return p, nil
}

// store also does what the real server does without a word.
func store(shared map[string]string, p *profile.Profile) error {
	var types []string
	for _, t := range p.SampleType {
		types = append(types, t.Type+":"+t.Unit)
	}
	events := map[string]event{}
	isBlank := func(location *profile.Location) bool { return len(location.Line) == 0 && location.Address == 0 }
	for _, sample := range p.Sample {
		labels := map[string]string{}
		for name, values := range sample.Label {
			labels[name] = values[0]
		}
		maps.Copy(labels, shared)
		if len(sample.Label) > maxSampleLabels || len(labels) > maxSeriesLabels {
			return errors.New("too many labels")
		}
		for name, value := range labels {
			// Where the server checks names at all, it takes a dot for an underscore.
			if !labelName.MatchString(strings.ReplaceAll(name, ".", "_")) || len(name) > maxName || len(value) > maxValue || !utf8.ValidString(value) {
				return fmt.Errorf("bad label %q", name)
			}
		}
		if slices.Min(sample.Value) < 0 || slices.Max(sample.Value) == 0 || slices.ContainsFunc(sample.Location, isBlank) {
			continue
		}
		key := fmt.Sprint(labels)
		if _, found := events[key]; !found {
			events[key] = event{Server: "pyroscope", Labels: labels, Types: types, Stacks: map[string]int64{}}
		}
		events[key].Stacks[folded(sample.Location[max(0, len(sample.Location)-maxDepth):])] += sample.Value[0]
	}
	for key, e := range events {
		if active[key] == nil {
			if len(active) == maxSeries {
				return fmt.Errorf("Maximum active series %w", errLimited)
			}
			active[key] = map[int64]bool{}
		}
		if millisecond := p.TimeNanos / 1e6; !active[key][millisecond] {
			active[key][millisecond] = true
			report(e)
		}
	}
	return nil
}
