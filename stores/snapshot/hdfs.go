package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/user"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
)

const (
	hdfsDialTimeout     = 10 * time.Second
	hdfsNamenodeTimeout = time.Minute
)

// An hdfsTarget is a folder in HDFS. The library takes no contexts, so each call has a
// client of its own, whose connections are closed when its context ends. That also
// leaves no connection to repair after a failure.
type hdfsTarget struct {
	options hdfs.ClientOptions
	root    string
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// first is the index of the namenode to try first. The library passes over one
	// that refuses or stands by, but not one that hangs, so a failure moves this on.
	first atomic.Int64
}

func openHDFS(u *url.URL) (Target, error) {
	if _, err := parameters(u); err != nil {
		return nil, err
	}
	conf, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return nil, fmt.Errorf("reading Hadoop's configuration, which HADOOP_CONF_DIR names: %w", err)
	}
	options := hdfs.ClientOptionsFromConf(conf)
	if options.KerberosClient != nil {
		return nil, errors.New("hadoop.security.authentication is kerberos, which is not supported: use a file or s3 URL")
	}
	options.NamenodeReadTimeout = hdfsNamenodeTimeout
	if options.Addresses = conf.NamenodesForNameservice(u.Host); options.Addresses == nil {
		options.Addresses = strings.Split(u.Host, ",")
	}
	for _, address := range options.Addresses {
		if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" {
			return nil, errors.New("an hdfs URL needs a host and a port for each namenode, as in hdfs://namenode:8020/dir, or a nameservice from HADOOP_CONF_DIR")
		}
	}
	if options.User = cmp.Or(u.User.Username(), os.Getenv("HADOOP_USER_NAME")); options.User == "" {
		current, err := user.Current()
		if err != nil {
			return nil, fmt.Errorf("the HDFS user is unknown: write hdfs://user@namenode:port/dir, or set HADOOP_USER_NAME: %w", err)
		}
		options.User = current.Username
	}
	return &hdfsTarget{options: options, root: path.Join("/", u.Path), dial: (&net.Dialer{Timeout: hdfsDialTimeout}).DialContext}, nil
}

// connect returns a client that lasts until ctx ends, and a function that is to be told
// how its work went, and returns that with the namenodes' addresses added.
func (h *hdfsTarget) connect(ctx context.Context) (*hdfs.Client, func(error) error, error) {
	options, first := h.options, h.first.Load()
	options.Addresses = slices.Concat(options.Addresses[first:], options.Addresses[:first])
	options.NamenodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := h.dial(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { conn.Close() })
		}
		return conn, err
	}
	options.DatanodeDialFunc = options.NamenodeDialFunc
	outcome := func(err error) error {
		if unlessMissing(err) == nil {
			return err
		}
		h.first.Store((first + 1) % int64(len(options.Addresses)))
		return fmt.Errorf("HDFS at %s: %w", strings.Join(h.options.Addresses, ","), err)
	}
	client, err := hdfs.NewClient(options)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = client.Close() }) // its connection may be closed already
	}
	return client, outcome, outcome(err)
}

// with runs use on a new client.
func (h *hdfsTarget) with(ctx context.Context, use func(*hdfs.Client) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, outcome, err := h.connect(ctx)
	if err != nil {
		return err
	}
	return outcome(use(client))
}

func (h *hdfsTarget) Put(ctx context.Context, name string, data io.ReadSeeker, size int64) error {
	folder, base := path.Split(path.Join(h.root, name))
	pending := folder + "." + base + "." + rand.Text()
	return detachWrite(ctx, data, size, func(data io.Reader) error {
		return h.with(ctx, func(client *hdfs.Client) error {
			if err := client.MkdirAll(folder, folderMode); err != nil {
				return err
			}
			err := writeHDFS(client, pending, data, size)
			if err == nil {
				err = client.Rename(pending, folder+base)
			}
			if err != nil {
				_ = client.Remove(pending) // what stays is listed, under a name with a dot
			}
			return err
		})
	})
}

// writeHDFS writes a file of one block, however large. With more, the namenode refuses to
// complete the file while it has yet to hear of the last block but one. The library leaves
// the last block out when it asks again, and so is refused for good.
func writeHDFS(client *hdfs.Client, name string, data io.Reader, size int64) error {
	defaults, err := client.ServerDefaults()
	if err != nil {
		return err
	}
	const unit = 1 << 20 // a block holds whole chunks of checksummed data
	file, err := client.CreateFile(name, defaults.Replication, max(defaults.BlockSize, (size/unit+1)*unit), fileMode)
	if err != nil {
		return err
	}
	if _, err := io.Copy(file, data); err != nil {
		_ = file.Close() // only to end its goroutines
		return err
	}
	// The file cannot be completed until a datanode has told the namenode of its block.
	for pause := time.Millisecond; ; pause *= 2 {
		if err := file.Close(); !hdfs.IsErrReplicating(err) || pause > hdfsNamenodeTimeout/2 {
			return err
		}
		time.Sleep(pause)
	}
}

func (h *hdfsTarget) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	r, err := detachRead(ctx, func() (io.ReadCloser, error) {
		client, outcome, err := h.connect(ctx)
		if err != nil {
			return nil, err
		}
		r, err := readHDFS(client, path.Join(h.root, name))
		return io.NopCloser(r), outcome(err)
	})
	if err != nil {
		cancel()
		return nil, err
	}
	return hdfsReader{r, cancel}, nil
}

// readHDFS opens a file. The library asks by name for its length, and again, at the
// first read, for its blocks. So it starts over if the file was replaced in between.
func readHDFS(client *hdfs.Client, name string) (io.Reader, error) {
	for {
		file, err := client.Open(name)
		if err != nil {
			return nil, err
		}
		if file.Stat().Size() == 0 {
			return strings.NewReader(""), nil
		}
		r := bufio.NewReader(file)
		_, readErr := r.Peek(1)
		now, err := client.Stat(name)
		if err != nil {
			return nil, err
		}
		if now.Sys().(*hdfs.FileStatus).GetFileId() == file.Stat().Sys().(*hdfs.FileStatus).GetFileId() {
			return r, readErr
		}
		_ = file.Close() // it was only read
	}
}

// An hdfsReader ends its client when it is closed.
type hdfsReader struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (r hdfsReader) Close() error {
	defer r.cancel()
	return r.ReadCloser.Close()
}

func (h *hdfsTarget) List(ctx context.Context, folder string) ([]Object, error) {
	return detach(ctx, func() (objects []Object, err error) {
		err = h.with(ctx, func(client *hdfs.Client) error {
			infos, err := client.ReadDir(path.Join(h.root, folder))
			objects = objectsOf(infos)
			return unlessMissing(err)
		})
		return objects, err
	})
}

func (h *hdfsTarget) Delete(ctx context.Context, name string) error {
	return detachErr(ctx, func() error {
		return h.with(ctx, func(client *hdfs.Client) error { return unlessMissing(client.Remove(path.Join(h.root, name))) })
	})
}

func (*hdfsTarget) Close() {}
