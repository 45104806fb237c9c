// Package deploy tests the ways to ship the service: the archive, Compose, the Helm chart, and
// the dashboard and alerts. It starts no container. It runs the archive's binary with the
// environment that each of them renders.
//
// The slow tests have the build tag deploy.
package deploy
