// Package faults holds the tests that run real processes against real Kafka, do
// them harm, and compare what was committed with a plain model.
package faults
