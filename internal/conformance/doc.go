// Package conformance holds the tests that play traces recorded from Apache Flink
// through the public API, on both backends, and demand Flink's answers.
//
// A trace file has one case on each line, as JSON: its kind, that kind's settings,
// and steps to be played from empty state. Times are in milliseconds. The inputs in
// testdata are random, and every "want" is what Flink 2.1.0 answered on both of its
// own backends, so none may be edited. WEIR_CASES names another folder of traces.
//
// Beside the traces, a seeded property test holds the same API to a plain model.
package conformance
