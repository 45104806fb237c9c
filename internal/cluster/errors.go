// Package cluster asks Kafka about topics and offsets, always afresh, and tells
// the failures that pass from those that do not.
package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// permanent lists the answers that no retry will change.
var permanent = []error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
	kerr.TransactionalIDAuthorizationFailed, kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism,
	kerr.UnsupportedVersion, kerr.PolicyViolation, kerr.InvalidConfig, kerr.InvalidReplicationFactor,
	kerr.InvalidTopicException, kerr.InvalidTransactionTimeout, kerr.InvalidSessionTimeout,
	kerr.InconsistentGroupProtocol, kerr.InvalidGroupID, kerr.IllegalSaslState,
}

// Errorf describes a failure to get something done in Kafka. The result is
// transient unless it wraps an answer that no retry will change. Every error
// made in another way stops the service.
func Errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if errors.As(err, new(Refusal)) || slices.ContainsFunc(permanent, func(p error) bool { return errors.Is(err, p) }) {
		return err
	}
	return transientError{err}
}

// IsTransient reports whether recovering and trying again may get past err.
func IsTransient(err error) bool { return errors.As(err, new(transientError)) }
