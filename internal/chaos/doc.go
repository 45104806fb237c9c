// Package chaos holds the long fault run, which make chaos starts. Three instances
// of a job with every kind of state run on three brokers, through a seeded schedule
// of faults, and what they commit must equal a plain model.
package chaos
