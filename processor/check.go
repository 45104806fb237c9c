package processor

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/codec"
	"github.com/weir/weir/stores/snapshot"
	"github.com/weir/weir/topology"
)

var checkCommand = command{
	name:    "check",
	summary: "Tests whether the service could start, and changes nothing.",
	help: `Tests the settings, the job, the connection, the topics and their partitions, the codecs'
registries, the snapshot target, and whether this job can take over each task's stored state.
It changes nothing, and works while instances run.

It exits with 1 if it finds a problem, and with 2 for a mistake in the settings or the job.`,
	define: func(*flag.FlagSet) commandFunc { return new(checkup).run },
}

// A checkup goes on past a problem, as far as what follows does not depend on it.
type checkup struct {
	*application
	findings []finding
}

type finding struct {
	Subject string `json:"subject"`
	OK      bool   `json:"ok"`
	Text    string `json:"text"`
}

func (c *checkup) run(ctx context.Context, call *invocation) (err error) {
	c.application = &application{invocation: call}
	groups, _ := c.job.Groups(c.AppID) // the job has been checked
	c.report("job", fmt.Sprintf("it and the settings of application %q are valid", c.AppID))
	_, err = readIdentity(c.Config)
	c.report("state folder", c.StateDir+" is no other application's", err)

	app, err := connect(ctx, call)
	if c.report("brokers", "they answer", err) {
		defer app.client.Close()
		c.application = app
		c.checkKafka(ctx)
	}
	c.checkCodecs(ctx, groups)
	if c.SnapshotURL != "" {
		c.report("snapshots", "the target can be listed", c.listSnapshots(ctx))
	}
	return c.show()
}

// report adds a finding for each problem or, if there is none, one that says fine.
func (c *checkup) report(subject, fine string, problems ...error) (ok bool) {
	ok = true
	for _, problem := range problems {
		if problem != nil {
			ok = false
			for text := range strings.SplitSeq(c.advise(problem).Error(), "\n") {
				c.findings = append(c.findings, finding{subject, false, text})
			}
		}
	}
	if ok {
		c.findings = append(c.findings, finding{subject, true, fine})
	}
	return ok
}

func (c *checkup) checkKafka(ctx context.Context) {
	groups, err := splitJob(ctx, c.client, c.AppID, c.job)
	if err != nil {
		c.report("topics", "", err)
		return
	}
	bounded, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	l, specs, err := surveyLayout(bounded, c.client, c.Config, groups)
	if !c.report("topics", "the job's own exist, and those that are read together have as many partitions", err) {
		c.report("state", "", errors.New("it cannot be checked until the topics are in order"))
		return
	}
	missing, err := l.describeExisting(bounded, c.client, namesOf(specs))
	if err != nil {
		c.report("internal topics", "", err)
		return
	}
	c.report("internal topics", fmt.Sprintf("%d are in order, and the service will create %d", len(specs)-len(missing), len(missing)), l.problems()...)
	c.checkState(ctx, l)
}

func (c *checkup) checkCodecs(ctx context.Context, groups []*topology.Group) {
	for _, g := range groups {
		for _, port := range g.Ports {
			for i, view := range []codec.View{port.Key, port.Value} {
				if view.Remote == nil {
					continue
				}
				subject := fmt.Sprintf("%s of %s", []string{"keys", "values"}[i], port.Topic)
				bounded, cancel := context.WithTimeout(ctx, requestTimeout)
				c.report(subject, "their codec has what it needs", view.Remote.Check(bounded, port.Writes))
				cancel()
			}
		}
	}
}

func (c *checkup) listSnapshots(ctx context.Context) error {
	target, err := snapshot.Open(c.SnapshotURL)
	if err == nil {
		defer target.Close()
		// On S3, the application's own folder would list every file below it.
		_, err = within(ctx, func(ctx context.Context) ([]snapshot.Object, error) { return target.List(ctx, c.AppID+"/check") })
	}
	if err != nil {
		return fmt.Errorf("WEIR_SNAPSHOT_URL cannot be listed, so the service would run with no snapshots: %w", err)
	}
	return nil
}

func (c *checkup) show() error {
	var b strings.Builder
	for _, f := range c.findings {
		fmt.Fprintf(&b, "%s\t%s\t%s\n", map[bool]string{true: "ok", false: "PROBLEM"}[f.OK], f.Subject, f.Text)
	}
	ok := !slices.ContainsFunc(c.findings, func(f finding) bool { return !f.OK })
	err := show(c.invocation, struct {
		OK       bool      `json:"ok"`
		Findings []finding `json:"findings"`
	}{ok, c.findings}, b.String())
	if err == nil && !ok {
		return errors.New("the check has found problems")
	}
	return err
}
