// Package pipeline compiles the stock service's YAML into an ordinary topology.
package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/caarlos0/env/v11"

	"github.com/weir/weir/internal/spelling"
	"github.com/weir/weir/topology"
)

const (
	maxBytes  = 1 << 20
	maxSteps  = 200
	maxFields = 1000
)

func stepKinds() []string { return strings.Split(strings.Replace(stepNames, " and ", ", ", 1), ", ") }

func stepHint(typed string) string { return spelling.Hint(typed, stepKinds()) }

// FromEnv compiles the pipeline in WEIR_PIPELINE or WEIR_PIPELINE_FILE. With an error it
// returns an empty job, which shows that a pipeline has no name.
func FromEnv() (*topology.Topology, error) {
	job, err := fromEnv()
	return cmp.Or(job, topology.New("")), err
}

func fromEnv() (*topology.Topology, error) {
	settings, err := env.ParseAs[struct {
		Inline string `env:"WEIR_PIPELINE"`
		File   string `env:"WEIR_PIPELINE_FILE"`
	}]()
	inline, path := strings.TrimSpace(settings.Inline) != "", strings.TrimSpace(settings.File)
	switch {
	case err != nil:
		return nil, err
	case inline && path != "":
		return nil, errors.New("WEIR_PIPELINE and WEIR_PIPELINE_FILE: set only one")
	case inline:
		return Compile("WEIR_PIPELINE", []byte(settings.Inline))
	case path == "":
		return nil, errors.New("WEIR_PIPELINE or WEIR_PIPELINE_FILE: one is required, with the job's YAML or its path")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("WEIR_PIPELINE_FILE: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("WEIR_PIPELINE_FILE: %w", err)
	}
	return Compile(path, data)
}

// Compile returns the topology of a pipeline, or all of its mistakes, each with
// origin and its line. The topology has no name.
func Compile(origin string, data []byte) (*topology.Topology, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%s: a pipeline may take %d MiB at most", origin, maxBytes>>20)
	}
	doc, err := parseDocument(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	r := &reader{document: doc, job: topology.New("")}
	top := r.settings(doc.root, "the pipeline", []string{"source", "sink"}, "steps")
	r.sink(r.flowOf(top), top["sink"])
	for _, n := range r.outputs {
		if slices.Contains(r.inputs, n.Value) {
			r.refuse(n, "the sink is the source, so records would go round for ever")
		}
	}
	if err := r.err(origin); err != nil {
		return nil, err
	}
	return r.job, nil
}
