// Package security holds the tests that run the stock service against a real broker
// that demands TLS, a login and ACLs.
package security
