package faults

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/weir/weir/internal/rig"
)

// An avroApp has its records in Avro, which another library than the service's writes and reads.
type avroApp struct {
	*app
	registry *srfake.Registry
	down     atomic.Bool
}

const (
	waiting     = "a task is waiting"
	totalSchema = `{"type":"record","name":"Total","fields":[{"name":"id","type":"long"},{"name":"count","type":"long"},{"name":"sum","type":"long"}]}`
)

func newAvroApp(t *testing.T) *avroApp {
	a := &avroApp{app: newApp(t, stock, 2), registry: srfake.New()}
	t.Cleanup(a.registry.Close)
	a.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		down := a.down.Load()
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	formats := strings.NewReplacer("source: {", "source: {format: avro, ", "sink: {", "sink: {format: avro, schema: "+totalSchema+", ")
	a.env = append(a.env, formats.Replace(a.pipeline("totals")), "WEIR_SCHEMA_REGISTRY_URL="+a.registry.URL())
	return a
}

// encode turns inputs into Avro, in a version of their schema whose field n has the given type.
func (a *avroApp) encode(n string, records ...*kgo.Record) []*kgo.Record {
	text := fmt.Sprintf(`{"type":"record","name":"In","fields":[{"name":"id","type":"long"},{"name":"n","type":%q},{"name":"do","type":"string"}]}`, n)
	id, _, err := a.registry.RegisterSchema(a.in+"-value", sr.Schema{Schema: text})
	avro, schemaErr := goavro.NewCodec(text)
	rig.Check(a.t, err, schemaErr)
	for _, r := range records {
		value, _, err := avro.NativeFromTextual(r.Value)
		rig.Check(a.t, err)
		r.Value, err = avro.BinaryFromNative(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), value)
		rig.Check(a.t, err)
	}
	return records
}

func (a *avroApp) verify(deadLetters int) {
	avro, err := goavro.NewCodec(totalSchema)
	rig.Check(a.t, err)
	outputs := a.Committed(a.out)
	for _, r := range outputs {
		value, _, err := avro.NativeFromBinary(r.Value[5:])
		rig.Check(a.t, err)
		r.Value, err = json.Marshal(value)
		rig.Check(a.t, err)
	}
	rig.Check(a.t, a.compare(outputs))
	if got := len(a.Committed(a.App + "-dlq")); got != deadLetters {
		a.t.Errorf("there are %d dead letters, not %d", got, deadLetters)
	}
}

func awaitStall(p *rig.Process) {
	p.Await("a task to wait for the registry", func() bool { return strings.Contains(p.Log(), waiting) })
}

func TestRegistryOutage(t *testing.T) {
	a, dir := newAvroApp(t), t.TempDir()
	p := a.start(dir)
	a.Produce(&kgo.Record{Topic: a.in, Key: []byte("junk"), Value: []byte("\x00junk")})
	a.Produce(a.encode("int", a.batch(300)...)...)
	a.drain(p)

	// One task meets a new schema, and the other goes on.
	a.down.Store(true)
	stuck := a.encode("long", a.counted("stuck", ""))[0]
	a.Produce(stuck)
	awaitStall(p)
	behind, more := int64(1), a.encode("int", a.batch(300)...)
	a.Produce(more...)
	for _, r := range more {
		if r.Partition == stuck.Partition {
			behind++
		}
	}
	p.Await("the other task to commit", func() bool { return a.Lag(a.in) == behind })
	p.Stop()

	p = a.start(dir)
	awaitStall(p)
	a.down.Store(false)
	a.drain(p)
	p.Stop()
	a.verify(1)
}

func TestRegistryMistakesStop(t *testing.T) {
	a, dir := newAvroApp(t), t.TempDir()
	a.Produce(a.encode("int", a.batch(50)...)...)
	a.start(dir, "WEIR_SCHEMA_REGISTRY_URL=").Exits(2, "WEIR_SCHEMA_REGISTRY_URL is not set")

	// This passes the check at the start, and fails on the first output.
	rig.Check(t, a.registry.SetMode(a.out+"-value", sr.ModeReadOnly))
	a.start(dir).Exits(1, "registering the job's schema", "nothing is lost")

	rig.Check(t, a.registry.SetMode(a.out+"-value", sr.ModeReadWrite))
	p := a.start(dir)
	a.drain(p)
	p.Stop()
	a.verify(0)
}
