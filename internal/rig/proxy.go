package rig

import (
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Rule sees each request before the broker does, and may change its bytes or
// take its time. The broker gets the request only if the rule calls forward, which
// returns once the broker has answered. The client gets that answer only if the
// rule then returns true; otherwise its connection is cut.
type Rule func(key kmsg.Key, request []byte, forward func()) (deliver bool)

// Pass is what a Rule returns for a request that it leaves alone.
func Pass(forward func()) bool {
	forward()
	return true
}

// A Proxy stands between an unmodified service and the brokers. It puts its own
// addresses in their answers, so that every connection goes through it.
type Proxy struct {
	// Address is for WEIR_BROKERS.
	Address string

	t     testing.TB
	rule  atomic.Pointer[Rule]
	mu    sync.Mutex
	ports map[string]int32 // by the broker's address
}

// Proxy starts a proxy that passes everything on until it is given a rule.
func (k *Kafka) Proxy() *Proxy {
	p := &Proxy{t: k.t, ports: map[string]int32{}}
	p.Set(nil)
	var addresses []string
	for _, broker := range k.Brokers {
		addresses = append(addresses, net.JoinHostPort(loopback, strconv.Itoa(int(p.portFor(broker)))))
	}
	p.Address = strings.Join(addresses, ",")
	return p
}

const loopback = "127.0.0.1"

// Set replaces the rule. Nil passes everything on.
func (p *Proxy) Set(rule Rule) {
	if rule == nil {
		rule = func(_ kmsg.Key, _ []byte, forward func()) bool { return Pass(forward) }
	}
	p.rule.Store(&rule)
}

// At applies rule to the n-th request of a kind from now, counted from 1, and
// returns a function that reports whether it has been applied.
func (p *Proxy) At(kind kmsg.Key, n int64, rule Rule) (done func() bool) {
	var seen atomic.Int64
	var applied atomic.Bool
	p.Set(func(key kmsg.Key, request []byte, forward func()) bool {
		if key != kind || seen.Add(1) != n {
			return Pass(forward)
		}
		defer applied.Store(true)
		return rule(key, request, forward)
	})
	return applied.Load
}

func (p *Proxy) portFor(broker string) int32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if port, ok := p.ports[broker]; ok {
		return port
	}
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		p.t.Error(err)
		return 0
	}
	p.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, broker)
		}
	}()
	p.ports[broker] = int32(listener.Addr().(*net.TCPAddr).Port)
	return p.ports[broker]
}

// relay takes one request at a time, as a broker does.
func (p *Proxy) relay(client net.Conn, broker string) {
	defer client.Close()
	server, err := net.Dial("tcp", broker)
	if err != nil {
		return
	}
	defer server.Close()
	for {
		request := readFrame(client)
		if request == nil {
			return
		}
		key, version := kmsg.Key(binary.BigEndian.Uint16(request)), int16(binary.BigEndian.Uint16(request[2:]))
		var response []byte
		deliver := (*p.rule.Load())(key, request, func() {
			if writeFrame(server, request) {
				response = readFrame(server)
			}
		})
		if !deliver || response == nil || !writeFrame(client, p.readdress(key, version, response)) {
			return
		}
	}
}

func (p *Proxy) readdress(key kmsg.Key, version int16, frame []byte) []byte {
	if key != kmsg.Metadata && key != kmsg.FindCoordinator {
		return frame
	}
	response := key.Response()
	response.SetVersion(version)
	header := 4 // the correlation ID
	if response.IsFlexible() {
		header++ // and no tagged fields
	}
	if response.ReadFrom(frame[header:]) != nil {
		return nil
	}
	redirect := func(host *string, port *int32) {
		if *port > 0 {
			*host, *port = loopback, p.portFor(net.JoinHostPort(*host, strconv.Itoa(int(*port))))
		}
	}
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			redirect(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		redirect(&r.Host, &r.Port)
		for i := range r.Coordinators {
			redirect(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	}
	return response.AppendTo(frame[:header:header])
}

// readFrame returns nil once the connection has ended.
func readFrame(r io.Reader) []byte {
	var size uint32
	if binary.Read(r, binary.BigEndian, &size) != nil {
		return nil
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil
	}
	return frame
}

func writeFrame(w io.Writer, frame []byte) bool {
	_, err := (&net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame}).WriteTo(w)
	return err == nil
}
