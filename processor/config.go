package processor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"os"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/caarlos0/env/v11"
	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/xhit/go-str2duration/v2"

	"github.com/weir/weir/internal/spelling"
	"github.com/weir/weir/query"
	"github.com/weir/weir/stores/snapshot"
	"github.com/weir/weir/topology"
)

// Config holds the service's settings. A field left zero takes its default, and
// errors name each field by its environment variable.
type Config struct {
	// Brokers are host:port pairs. They are required.
	Brokers []string `env:"WEIR_BROKERS"`
	// Security has the settings for TLS and SASL.
	Security
	// AppID is the consumer group, and the prefix of the internal topics. The
	// default is the topology's name. A new ID is a new application, with no state.
	AppID string `env:"WEIR_APP_ID"`
	// InstanceID lets a restarted instance take its tasks back at once. No two
	// running instances may share one. By default one is made, and kept in StateDir.
	InstanceID string `env:"WEIR_INSTANCE_ID"`
	// StateDir is this instance's own folder. Losing it costs time, never data.
	StateDir string `env:"WEIR_STATE_DIR" envDefault:"./state"`
	// StateBackend is "rocksdb", or "memory", which needs no cgo.
	StateBackend string `env:"WEIR_STATE_BACKEND" envDefault:"rocksdb"`
	// CommitInterval is the longest that a result waits for its transaction to
	// begin. With no backlog, that begins early by as long as the last one took, but by
	// half of this at most. A longer one makes fewer changelog records.
	CommitInterval time.Duration `env:"WEIR_COMMIT_INTERVAL" envDefault:"100ms"`
	// SessionTimeout is how long a silent instance keeps its tasks.
	SessionTimeout time.Duration `env:"WEIR_SESSION_TIMEOUT" envDefault:"10s"`
	// TransactionTimeout is how long a commit may take, and so how long a dead
	// instance's open transaction can hold up readers of the output.
	TransactionTimeout time.Duration `env:"WEIR_TRANSACTION_TIMEOUT" envDefault:"10s"`
	// MemoryLimit is shared out between the caches and the buffers. The default
	// is the container's limit, or else 1 GiB.
	MemoryLimit Bytes `env:"WEIR_MEMORY_LIMIT"`
	// SnapshotURL is where snapshots are kept, as file:///dir, s3://bucket/prefix or
	// hdfs://host:port/dir. With none, a lost disk is restored from the changelog alone.
	SnapshotURL string `env:"WEIR_SNAPSHOT_URL"`
	// SnapshotInterval is how often a task that has changed is snapshotted.
	SnapshotInterval time.Duration `env:"WEIR_SNAPSHOT_INTERVAL" envDefault:"1m"`
	// StandbyReplicas is how many other instances keep a warm copy of each task. Each
	// copy takes disk, and a share of MemoryLimit.
	StandbyReplicas int `env:"WEIR_STANDBY_REPLICAS" envDefault:"0"`
	// OnError is "dead-letter" or "stop": what a record that fails leads to.
	OnError string `env:"WEIR_ON_ERROR" envDefault:"dead-letter"`
	// DropStates names stored states that the job no longer declares, and whose
	// contents are to be lost. Without it, such a job refuses to start.
	DropStates []string `env:"WEIR_DROP_STATES"`
	// Compression is "none", "lz4", "snappy", "zstd" or "gzip", for all that is written.
	Compression string `env:"WEIR_COMPRESSION" envDefault:"none"`
	// ReplicationFactor is for the internal topics when they are created. The
	// default is the broker's.
	ReplicationFactor int16 `env:"WEIR_REPLICATION_FACTOR"`
	// HTTPAddr serves the probes, the metrics, the status page and queries, unless it is "off".
	HTTPAddr string `env:"WEIR_HTTP_ADDR" envDefault:"127.0.0.1:8080"`
	// HTTPToken is the bearer token for state and profiles. With none, they are not served.
	HTTPToken Secret `env:"WEIR_HTTP_TOKEN"`
	// AdvertisedAddr is the host:port at which other instances reach HTTPAddr. The default is
	// that address or, if it has no host, the one from which the brokers are reached.
	AdvertisedAddr string `env:"WEIR_ADVERTISED_ADDR"`
	// LogLevel and LogFormat, "text" or "json", apply unless Logger is set.
	LogLevel  slog.Level `env:"WEIR_LOG_LEVEL" envDefault:"info"`
	LogFormat string     `env:"WEIR_LOG_FORMAT" envDefault:"text"`

	// Logger replaces the log on standard error.
	Logger *slog.Logger `env:"-"`
	// Queries, from [query.Local], can read the job's state for as long as Run runs. Reaching
	// that of other instances needs HTTPToken.
	Queries *query.Client `env:"-"`
	// Registerer also receives the weir_ metrics, for as long as Run runs.
	Registerer prometheus.Registerer `env:"-"`

	cores int
}

// Bytes is an amount of memory. As text it takes a unit, as in 512MiB or 2GB.
type Bytes int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library skips commas, which would make 1,5GiB ten times too much.
	if err != nil || n == 0 || n > math.MaxInt64 || slices.Contains(text, ',') {
		return fmt.Errorf("%q is not a size such as 512MiB or 1.5GiB", text)
	}
	*b = Bytes(n)
	return nil
}

// ConfigFromEnv reads the WEIR_ variables. It reports every one that it cannot
// read; [Run] checks the values.
func ConfigFromEnv() (Config, error) { return readConfig(env.ToMap(os.Environ())) }

func readConfig(variables map[string]string) (Config, error) {
	for name, value := range variables {
		variables[name] = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	}
	unread := readSecretFiles(variables)
	var c Config
	all, _ := errors.AsType[env.AggregateError](env.ParseWithOptions(&c, env.Options{
		Environment: variables,
		FuncMap:     map[reflect.Type]env.ParserFunc{reflect.TypeFor[time.Duration](): parseDuration},
	}))
	for i, err := range all.Errors {
		if parse, ok := errors.AsType[env.ParseError](err); ok {
			field, _ := reflect.TypeFor[Config]().FieldByName(parse.Name)
			if parse.Name == "LogLevel" {
				parse.Err = notOneOf(variables["WEIR_LOG_LEVEL"], "debug", "info", "warn", "error")
			}
			all.Errors[i] = fmt.Errorf("%s: %w", field.Tag.Get("env"), parse.Err)
		}
	}
	return c, errors.Join(append(all.Errors, unread)...)
}

func notOneOf(typed string, choices ...string) error {
	return fmt.Errorf("%q is not one of %s%s", typed, strings.Join(choices, ", "), spelling.Hint(typed, choices))
}

func parseDuration(text string) (any, error) {
	d, err := str2duration.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d <= 0 {
		return nil, fmt.Errorf("%q is not a positive duration with a unit, such as 100ms or 10s", text)
	}
	return d, nil
}

const (
	backendRocksDB = "rocksdb"
	backendMemory  = "memory"
	onErrorStop    = "stop"
	httpOff        = "off"
	minMemory      = 128 << 20
)

var compressions = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "snappy": kgo.SnappyCompression(),
	"zstd": kgo.ZstdCompression(), "gzip": kgo.GzipCompression(),
}

var (
	validID   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
	validHost = regexp.MustCompile(`^[A-Za-z0-9._:%-]*$`)
)

// complete fills in the defaults, and reports every mistake.
func (c *Config) complete(jobName string) error {
	mistakes := []error{env.ParseWithOptions(c, env.Options{Environment: map[string]string{}, SetDefaultsForZeroValuesOnly: true})}
	check := func(ok bool, variable, format string, args ...any) {
		if !ok {
			mistakes = append(mistakes, fmt.Errorf("%s: %s", variable, fmt.Sprintf(format, args...)))
		}
	}
	choose := func(variable string, value *string, choices ...string) {
		*value = strings.ReplaceAll(strings.ToLower(*value), "_", "-")
		check(slices.Contains(choices, *value), variable, "%v", notOneOf(*value, choices...))
	}

	c.Brokers = strings.Fields(strings.Join(c.Brokers, " "))
	c.DropStates = strings.Fields(strings.Join(c.DropStates, " "))
	check(len(c.Brokers) > 0, "WEIR_BROKERS", "required, as in kafka-1:9092,kafka-2:9092")
	for i, broker := range c.Brokers {
		// The text is not repeated, in case it is a URL with a password.
		check(isAddress(broker) && broker[0] != ':', "WEIR_BROKERS", "broker %d is not written as host:port, with no scheme or quotes", i+1)
	}
	mistakes = append(mistakes, c.secure())
	const idRule = "%q must be up to 128 ASCII letters, digits, '.', '_' and '-', starting with a letter or digit"
	c.AppID = cmp.Or(c.AppID, jobName)
	check(c.AppID != "", "WEIR_APP_ID", "required, because the job has no name of its own")
	check(c.AppID == "" || validID.MatchString(c.AppID), "WEIR_APP_ID", idRule, c.AppID)
	check(c.InstanceID == "" || validID.MatchString(c.InstanceID), "WEIR_INSTANCE_ID", idRule, c.InstanceID)

	choose("WEIR_STATE_BACKEND", &c.StateBackend, backendRocksDB, backendMemory)
	check(c.StateBackend != backendRocksDB || haveRocksDB, "WEIR_STATE_BACKEND", "this binary was built without cgo, so it has no RocksDB: set memory")
	choose("WEIR_ON_ERROR", &c.OnError, "dead-letter", onErrorStop)
	choose("WEIR_COMPRESSION", &c.Compression, slices.Sorted(maps.Keys(compressions))...)
	choose("WEIR_LOG_FORMAT", &c.LogFormat, "text", "json")

	check(c.CommitInterval >= time.Millisecond, "WEIR_COMMIT_INTERVAL", "%v is under 1ms", c.CommitInterval)
	check(c.SessionTimeout >= time.Second && c.SessionTimeout <= 30*time.Minute, "WEIR_SESSION_TIMEOUT", "%v is not between 1s and 30m", c.SessionTimeout)
	check(c.TransactionTimeout >= time.Second && c.TransactionTimeout <= 15*time.Minute, "WEIR_TRANSACTION_TIMEOUT", "%v is not between 1s and 15m", c.TransactionTimeout)
	if c.MemoryLimit == 0 {
		c.MemoryLimit = 1 << 30
		if limit, err := memlimit.FromCgroup(); err == nil {
			c.MemoryLimit = Bytes(limit)
		}
	}
	check(c.MemoryLimit >= minMemory, "WEIR_MEMORY_LIMIT", "%d bytes is under the 128MiB that the service needs", c.MemoryLimit)
	// Each task that is running needs a stack, and buffers that the budget does not count.
	c.cores = min(runtime.GOMAXPROCS(0), max(2, int((c.MemoryLimit-fixedBytes)>>24)))
	if c.SnapshotURL != "" {
		target, err := snapshot.Open(c.SnapshotURL)
		if check(err == nil, "WEIR_SNAPSHOT_URL", "%v", err); err == nil {
			target.Close()
		}
	}
	check(c.SnapshotInterval >= 100*time.Millisecond && c.SnapshotInterval <= 7*24*time.Hour, "WEIR_SNAPSHOT_INTERVAL", "%v is not between 100ms and 168h", c.SnapshotInterval)
	check(c.StandbyReplicas >= 0, "WEIR_STANDBY_REPLICAS", "%d is not a number of copies", c.StandbyReplicas)
	check(c.ReplicationFactor >= -1, "WEIR_REPLICATION_FACTOR", "%d is not a number of replicas", c.ReplicationFactor)
	if strings.EqualFold(c.HTTPAddr, httpOff) {
		c.HTTPAddr = httpOff
	}
	check(c.HTTPAddr == httpOff || isAddress(c.HTTPAddr), "WEIR_HTTP_ADDR", "%q is not host:port, :port or off", c.HTTPAddr)
	check(c.AdvertisedAddr == "" || isAddress(c.AdvertisedAddr) && c.AdvertisedAddr[0] != ':', "WEIR_ADVERTISED_ADDR", "%q is not host:port", c.AdvertisedAddr)
	check(!strings.ContainsFunc(string(c.HTTPToken), func(r rune) bool { return r <= ' ' || r > '~' }), "WEIR_HTTP_TOKEN", "it must be printable ASCII with no spaces")

	if c.Logger == nil {
		options := &slog.HandlerOptions{Level: c.LogLevel}
		c.Logger = slog.New(slog.NewTextHandler(os.Stderr, options))
		if c.LogFormat == "json" {
			c.Logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
		}
	}
	return errors.Join(mistakes...)
}

// offlineConfig reads the settings for a command that talks to no broker, so that no other can be
// missing or wrong.
func offlineConfig(getenv func(string) string, job *topology.Topology) (Config, error) {
	variables := map[string]string{"WEIR_BROKERS": "unused:0"}
	for _, name := range []string{"WEIR_APP_ID", "WEIR_MEMORY_LIMIT", "WEIR_ON_ERROR", "WEIR_LOG_LEVEL", "WEIR_LOG_FORMAT"} {
		variables[name] = getenv(name)
	}
	c, err := readConfig(variables)
	if job != nil && job.Name() == "" {
		c.AppID = cmp.Or(c.AppID, "app")
	}
	if !haveRocksDB {
		c.StateBackend = backendMemory
	}
	return c, err
}

func isAddress(s string) bool {
	host, port, err := net.SplitHostPort(s)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil && validHost.MatchString(host)
}
