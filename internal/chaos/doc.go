// Package chaos holds the fault run. Three instances of a job with every kind of state
// run on three brokers, through a seeded schedule of faults, and what they commit must
// equal a plain model. As a test it has each kind of fault once; make chaos makes it long.
package chaos
