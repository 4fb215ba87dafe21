package deployment

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/heatsink/heatsink/internal/clock"
	"github.com/heatsink/heatsink/internal/pace"
	"github.com/heatsink/heatsink/internal/wire"
)

// Login is a user and password; an empty user is the default one.
type Login struct{ User, Password string }

// Dialer connects to the nodes of one deployment. It is safe for concurrent use.
type Dialer struct {
	Addr          string // host:port, or the path of a Unix socket
	Unix          bool
	Login         Login
	SentinelLogin Login
	MasterName    string
	TLS           *tls.Config
	Timeout       time.Duration
	Share         float64 // of a server's time, see pace.New

	denials denials
}

// Conn is a paced connection to one node.
type Conn struct {
	Addr    string
	Kind    Kind
	NoTouch bool          // reads leave the keys' idle times alone
	Legacy  bool          // the server is older than CLIENT NO-TOUCH
	Work    time.Duration // the server's time for the last exchange

	link        *wire.Conn
	dialer      *Dialer
	pacer       *pace.Pacer
	db          int
	noInfo      bool
	clockOffset time.Duration
}

// Dial connects to a node that holds data.
func (d *Dialer) Dial(ctx context.Context, addr string) (*Conn, error) {
	return d.dial(ctx, addr, func(c *Conn) error {
		if err := c.login(d.Login); err != nil {
			return err
		}
		return c.prepare()
	})
}

func (d *Dialer) dial(ctx context.Context, addr string, greet func(*Conn) error) (*Conn, error) {
	network := "tcp"
	if d.Unix && addr == d.Addr {
		network = "unix"
	}
	plain := &net.Dialer{Timeout: d.Timeout}
	dial := plain.DialContext
	if d.TLS != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: d.TLS}).DialContext
	}
	link, err := dial(ctx, network, addr)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	c := &Conn{Addr: addr, link: wire.New(link, d.Timeout), dialer: d, pacer: pace.New(d.Share)}
	defer context.AfterFunc(ctx, c.Close)()
	if err := greet(c); err != nil {
		c.Close()
		if !wire.Answered(err) && d.TLS == nil && ctx.Err() == nil {
			err = fmt.Errorf("%w (is it Redis, and does it want TLS?)", err)
		}
		return nil, fmt.Errorf("%s: %w", addr, err)
	}
	return c, nil
}

func (c *Conn) login(l Login) error {
	args := []string{"AUTH", l.User, l.Password}
	switch {
	case l == Login{}:
		return nil
	case l.User == "":
		args = []string{"AUTH", l.Password}
	}
	_, err := c.Do(args...)
	if wire.Answered(err) && l.Password != "" && strings.Contains(err.Error(), l.Password) {
		return wire.Error("ERR the server refused the password")
	}
	return err
}

func (c *Conn) prepare() error {
	var err error
	if c.Kind, _, err = c.hello(); err != nil || c.Kind == Sentinel {
		return err
	}
	_, err = c.Do("CLIENT", "NO-TOUCH", "ON")
	c.NoTouch = err == nil
	c.Legacy = wire.Unknown(err) && strings.Contains(err.Error(), "subcommand")
	now, err := c.Do("TIME")
	if err == nil {
		c.clockOffset = time.Until(time.Unix(number(now.At(0).Text), 1000*number(now.At(1).Text)))
	} else if !wire.Answered(err) {
		return err
	}
	return nil
}

// hello prefers HELLO to INFO because no ACL can deny it.
func (c *Conn) hello() (kind Kind, replica bool, err error) {
	hello, err := c.Do("HELLO", "2")
	mode, role := hello.Field("mode").Text, hello.Field("role").Text
	if wire.HasCode(err, "NOAUTH") {
		return "", false, wire.Error("NOAUTH the server wants a password")
	}
	if wire.Unavailable(err) {
		var info Info
		info, err = c.Info("default")
		mode, role = cmp.Or(info["redis_mode"], info["server_mode"]), info["role"]
	}
	return Kind(cmp.Or(mode, string(Standalone))), role == "replica" || role == "slave", err
}

// IsReplica asks the node for its present role.
func (c *Conn) IsReplica() (bool, error) {
	_, replica, err := c.hello()
	return replica, err
}

// Close ends the connection. It may be called from any goroutine.
func (c *Conn) Close() { c.link.Close() }

// Broken reports whether the connection has been lost.
func (c *Conn) Broken() bool { return c.link.Broken() }

// Unpaced reports whether the user has lifted the limit on load.
func (c *Conn) Unpaced() bool { return c.pacer.Unpaced() }

// Now returns the time on the server's clock, or on ours if it will not tell.
func (c *Conn) Now() time.Time { return time.Now().Add(c.clockOffset) }

// Queue adds a command to the next Batch.
func (c *Conn) Queue(args ...string) { c.link.Queue(args...) }

// Batch waits for its turn, sends the queued commands and returns their replies,
// which the next call on c overwrites. Once they are sent, ctx has no effect.
func (c *Conn) Batch(ctx context.Context) ([]wire.Reply, error) {
	if err := clock.Sleep(ctx, c.pacer.Delay(time.Now())); err != nil {
		c.link.Drop()
		return nil, err
	}
	if c.noInfo || !c.pacer.WantsSample(time.Now()) {
		return c.exchange()
	}
	c.Queue("INFO", "cpu")
	replies, err := c.exchange()
	if err != nil {
		return nil, err
	}
	last := len(replies) - 1
	c.noInfo = wire.Unavailable(replies[last].Err())
	c.pacer.Sample(time.Now(), parseInfo(replies[last].Text).processorTime())
	return replies[:last], nil
}

// Paced runs one command as a Batch. The error may be the server's answer.
func (c *Conn) Paced(ctx context.Context, args ...string) (wire.Reply, error) {
	c.Queue(args...)
	return only(c.Batch(ctx))
}

// Do runs one command at once. The error may be the server's answer.
func (c *Conn) Do(args ...string) (wire.Reply, error) {
	c.Queue(args...)
	return only(c.exchange())
}

func only(replies []wire.Reply, err error) (wire.Reply, error) {
	if err != nil {
		return wire.Reply{}, err
	}
	return replies[0], replies[0].Err()
}

func (c *Conn) exchange() ([]wire.Reply, error) {
	sent := time.Now()
	replies, err := c.link.Exchange()
	c.Work = c.pacer.Record(sent, time.Now())
	for i := range replies {
		if replies[i].Kind == '-' {
			c.dialer.denials.note(replies[i].Err())
		}
	}
	return replies, err
}

// Select switches to a database.
func (c *Conn) Select(db int) error {
	if db == c.db {
		return nil
	}
	if _, err := c.Do("SELECT", strconv.Itoa(db)); err != nil {
		return fmt.Errorf("database %d: %w", db, err)
	}
	c.db = db
	return nil
}

// ErrChanged says that a watched key was written to.
var ErrChanged = errors.New("it changed meanwhile")

// Transact runs the command, if one is given, unless a watched key has changed.
// It ends the WATCH.
func (c *Conn) Transact(args ...string) (wire.Reply, error) {
	// Sent together with a refused MULTI, the command would run unguarded.
	if _, err := c.Do("MULTI"); err != nil {
		return wire.Reply{}, err
	}
	if len(args) > 0 {
		c.Queue(args...)
	}
	c.Queue("EXEC")
	replies, err := c.exchange()
	if err != nil {
		return wire.Reply{}, err
	}
	if err := wire.FirstErr(replies); err != nil {
		return wire.Reply{}, err
	}
	results := replies[len(replies)-1]
	if results.Null() {
		return wire.Reply{}, ErrChanged
	}
	return results.At(0), results.At(0).Err()
}
