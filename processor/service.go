package processor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weir/weir/internal/admin"
	"github.com/weir/weir/internal/assign"
	"github.com/weir/weir/internal/cluster"
	"github.com/weir/weir/stores/snapshot"
	"github.com/weir/weir/topology"
)

// A service is what lasts from one recovery to the next. Everything else belongs
// to a loop, and there is one way to recover: drop the loop and start another.
type service struct {
	*Config
	job        *topology.Topology
	groups     []*topology.Group // fixed once it has joined the group
	budget     budget
	dir        *stateDir
	engine     engine
	replicas   *inventory
	repository *snapshot.Repository // nil if there are to be no snapshots
	self       assign.Peer
	listening  string // the HTTP server's address, or httpOff
	router     *admin.Router
	progress   progress
	metrics    *metrics
	admin      *kgo.Client
	members    *membership // nil until the topics have first been checked

	// epochBytes is budget.epoch, or less after a slow commit.
	epochBytes int
	notReady   atomic.Value // string
	// saves limits how many tasks save at once, since each needs memory to do so.
	saves chan struct{}
	// disk limits how many open or close a backend at once. Each holds a thread, whose memory stays.
	disk   chan struct{}
	hasRun bool // some task has opened
	// warmedUp is set once there has been an assignment in which no task waited to move here.
	warmedUp bool
}

func (s *service) diskTurn() (done func()) {
	s.disk <- struct{}{}
	return func() { <-s.disk }
}

func clientOptions(c *Config, more ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(c.Brokers...),
		kgo.ClientID(c.AppID),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(backoff),
		kgo.DisableClientMetrics(),
	}, c.securityOptions, more)
}

// backoff starts low, because a new leader or coordinator is often ready at once.
func backoff(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 8), 2*time.Second) }

func serve(ctx context.Context, job *topology.Topology, c *Config) (err error) {
	s := &service{Config: c, job: job, budget: newBudget(c)}
	s.engine = newEngine(c.StateBackend, s.budget.backend)
	defer s.engine.close()
	s.metrics = newMetrics(s)
	s.epochBytes, s.saves = s.budget.epoch, make(chan struct{}, s.budget.saves)
	s.disk = make(chan struct{}, 3*s.budget.saves)
	s.notReady.Store("starting")

	if s.dir, err = openStateDir(c); err != nil {
		return err
	}
	defer s.dir.close()
	s.router = admin.NewRouter(s.dir.instance, string(c.HTTPToken), s.metrics.queries)
	defer s.router.Close()
	if c.Registerer != nil {
		if err := c.Registerer.Register(s.metrics); err != nil {
			return fmt.Errorf("registering the metrics: %w", err)
		}
		defer c.Registerer.Unregister(s.metrics)
	}
	s.listening = httpOff
	if c.HTTPAddr != httpOff {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.HTTPAddr)
		if err != nil {
			return fmt.Errorf("WEIR_HTTP_ADDR: %w; give each instance on a machine its own port, or set it to off", err)
		}
		s.listening = listener.Addr().String()
		defer s.serveHTTP(listener)()
	}
	if c.Queries != nil {
		defer c.Queries.Attach(http.HandlerFunc(s.router.ServeState))()
	}
	s.replicas = newInventory(s)
	if c.SnapshotURL != "" {
		target, err := snapshot.Open(c.SnapshotURL)
		if err != nil {
			return fmt.Errorf("WEIR_SNAPSHOT_URL: %w", err)
		}
		defer target.Close()
		s.repository = snapshot.NewRepository(target)
	}
	if s.admin, err = kgo.NewClient(clientOptions(c)...); err != nil {
		return fmt.Errorf("WEIR_BROKERS: %w", err)
	}
	defer s.admin.Close()
	defer func() {
		if s.members != nil {
			s.members.leave(ctx)
		}
	}()

	c.Logger.Info("starting", "app", c.AppID, "instance", s.dir.instance, "backend", c.StateBackend, "http", s.listening)
	if err := s.checkRemotes(ctx); err != nil {
		return err
	}
	if err := s.run(ctx); err != nil {
		return err
	}
	c.Logger.Info("shut down")
	return nil
}

func (s *service) serveHTTP(listener net.Listener) (stop func()) {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	server := admin.NewServer(s.router, prometheus.Gatherers{s.metrics, process}, func() string { return s.notReady.Load().(string) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.Logger.Error("the HTTP server has failed", "cause", err)
		}
	}()
	return func() {
		_ = server.Close() // it can only repeat the error above
		<-done
	}
}

// run starts loops until one ends for good.
func (s *service) run(ctx context.Context) error {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := s.advise(s.attempt(ctx))
		if err != nil && !cluster.IsTransient(err) {
			return err
		}
		if ctx.Err() != nil {
			if err != nil && !errors.Is(err, context.Canceled) {
				s.Logger.Warn("shutting down without a last commit; the work will be done again", "cause", err)
			}
			return nil
		}
		s.notReady.Store("recovering")
		s.metrics.recoveries.Inc()
		s.Logger.Warn("starting over from the committed state", "cause", err)
		if time.Since(began) > time.Minute {
			failures = 0
		}
		if err := s.idle(ctx, time.After(backoff(failures)), false); err != nil && ctx.Err() == nil {
			return s.advise(err)
		}
	}
}

// requestTimeout bounds each step of starting a loop, so that a broker that
// cannot be reached is reported.
const requestTimeout = 10 * time.Second

func within[T any](ctx context.Context, step func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return step(ctx)
}

func (s *service) attempt(ctx context.Context) (err error) {
	if s.members == nil {
		if s.groups, err = splitJob(ctx, s.admin, s.AppID, s.job); err != nil {
			return err
		}
	}
	layout, err := within(ctx, func(ctx context.Context) (*layout, error) { return newLayout(ctx, s.admin, s.Config, s.groups) })
	if err != nil {
		return err
	}
	if s.members == nil {
		if err := s.checkJob(ctx, layout); err != nil {
			return err
		}
		// Only now are the brokers' names known to resolve.
		s.self = assign.Peer{Instance: s.dir.instance, Address: advertised(ctx, s.Config, s.listening)}
		if s.members, err = join(s.Config, s.self, s.groups, s.replicas.copies); err != nil {
			return err
		}
	}
	s.notReady.Store("joining the group")
	if err := s.idle(ctx, nil, true); err != nil {
		return err
	}
	// A new producer fences any other with this instance ID, so only the group's
	// holder of that ID may make one.
	if err := s.members.confirm(ctx); err != nil {
		return err
	}
	producer, err := within(ctx, func(ctx context.Context) (*producer, error) { return newProducer(ctx, s, layout) })
	if err != nil {
		return err
	}
	defer producer.close(ctx)
	input, err := newInput(s, layout)
	if err != nil {
		return err
	}
	defer input.close()
	return newLoop(s, layout, input, producer).run(ctx)
}

// idle follows the group while no task is open, until timeout or, if
// untilActive is set, until the instance has an assignment.
func (s *service) idle(ctx context.Context, timeout <-chan time.Time, untilActive bool) error {
	var events <-chan groupEvent
	var failed <-chan error
	if s.members != nil {
		events, failed = s.members.events, s.members.failed
	}
	for !untilActive || !s.members.active {
		select {
		case e := <-events:
			s.members.apply(e)
		case err := <-failed:
			return err
		case <-timeout:
			return nil
		case <-ctx.Done():
			return cluster.Errorf("waiting for the group: %w", ctx.Err())
		}
	}
	return nil
}
