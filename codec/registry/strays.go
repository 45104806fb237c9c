package registry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A record whose schema cannot be had or used may be junk, or the job may have the wrong registry.
// Dead-lettering is right for the first and would drain the topic for the second. So the record is
// blamed only if the registry is shown to know this topic, and only so many times in a row.

// A stray is the error for such a record.
type stray struct{ error }

// The runs of strays that stop the service: before any schema has been of use, and after.
const maxFirstStrays, maxStrays = 10, 100

// maxDoubt is how long tasks wait for a registry that seems to be the wrong one.
const maxDoubt = time.Minute

const strayRemedy = "check " + prefix + "URL and the job's format and schema or, if the records are at fault, set " + prefix + "DEAD_LETTER_UNKNOWN=true"

// blame returns what a task is to make of a failure to get a record's schema.
func (c *Codec[T]) blame(err error) error {
	if !errors.As(err, new(stray)) || c.client.config.DeadLetterUnknown {
		return err
	}
	if run := c.strayRun.Add(1); run > maxStrays || run > maxFirstStrays && len(c.readers.all()) == 0 {
		return misconfigured("%v, and too many records in a row are like it to be junk: %s", err, strayRemedy)
	}
	return err
}

func (c *Codec[T]) fetchReader(ctx context.Context, id uint32) (r reader[T], err error) {
	if c.client.err != nil {
		return r, c.client.err
	}
	found, err := c.client.api.SchemaByID(ctx, int(id))
	switch {
	case missing(err):
		return r, c.judge(ctx, fmt.Errorf("the schema registry has no schema %d", id))
	case err != nil:
		return r, c.client.explain(fmt.Sprint("fetching schema ", id), err)
	case found.Schema == "":
		return r, unavailable("fetching schema %d: the answer is not a schema registry's; check %sURL", id, prefix)
	case found.Type != formats[c.format].kind:
		return r, c.judge(ctx, fmt.Errorf("schema %d is of type %s, but the topic's format is %s", id, found.Type, c.format))
	}
	doc, err := c.client.gather(ctx, found)
	if err != nil {
		return r, err
	}
	parsed, err := c.format.parse(doc, "")
	if err == nil {
		r.decode, err = c.decoder(parsed)
	}
	if err != nil {
		return r, c.judge(ctx, fmt.Errorf("the job cannot read schema %d: %w", id, err))
	}
	r.text = found.Schema
	c.doubtedAt.Store(nil)
	return r, nil
}

// judge makes cause a stray if the registry is the right one. If that is in doubt the task waits a
// while, since a registry may be being restored, and another task may yet find a schema that settles it.
func (c *Codec[T]) judge(ctx context.Context, cause error) error {
	if c.client.config.DeadLetterUnknown {
		return stray{cause}
	}
	switch known, err := c.knowsTopic(ctx); {
	case err != nil && !missing(err):
		return c.client.explain("finding out whether it is the right registry", err)
	case !known:
		c.doubtedAt.CompareAndSwap(nil, new(time.Now()))
		doubt := unavailable("%v, and nothing shows that it is this topic's registry: %s", cause, strayRemedy)
		if since := c.doubtedAt.Load(); since != nil && time.Since(*since) > maxDoubt {
			return misconfigured("%v", doubt)
		}
		return doubt
	}
	c.doubtedAt.Store(nil)
	return stray{cause}
}

// knowsTopic reports whether the registry still has a schema that it gave for this codec or,
// before there is one, has its subject.
func (c *Codec[T]) knowsTopic(ctx context.Context) (bool, error) {
	for id, r := range c.readers.all() {
		found, err := c.client.api.SchemaByID(ctx, int(id))
		return found.Schema == r.text, err
	}
	if c.schema.Subject == "" {
		return false, nil
	}
	versions, err := c.client.api.SubjectVersions(ctx, c.schema.Subject)
	return len(versions) > 0, err
}
