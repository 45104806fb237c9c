// Command processor is Weir's stock service. It runs the pipeline given in
// WEIR_PIPELINE or WEIR_PIPELINE_FILE.
package main

import (
	"github.com/weir/weir/internal/pipeline"
	"github.com/weir/weir/processor"
)

func main() { processor.MainFunc(pipeline.FromEnv) }
